import type { SqlDefinition } from '../catalog/definitions.ts';
import { nearMiss, type Problem } from '../catalog/problems.ts';
import { placeOfLine } from '../catalog/written.ts';
import type { Database, QueryError } from '../clickhouse/database.ts';
import { quoteString } from '../sql/quote.ts';
import { linesBefore, nameOf, tokenize } from '../sql/tokens.ts';

const UNKNOWN_COLUMN = 47;
const UNKNOWN_TABLE = 60;
const CONVERT = 'Convert one side, with CAST or a function such as toString().';

/** By ClickHouse's error number. */
const MENDS: Readonly<Record<number, string>> = {
  [UNKNOWN_COLUMN]: 'Check the spelling against the table; text goes in single quotes.',
  [UNKNOWN_TABLE]: 'Create the table, or name its database in the SQL or in CLICKHOUSE_URL.',
  43: CONVERT,
  53: CONVERT,
  386: CONVERT,
  46: "Check the function's name: most are case-sensitive.",
  62: 'Mend the SQL at or just before that place.',
  81: 'Check the name of the database.',
  164: 'Leave out readonly, which the gateway sets. A readonly=1 user may change no setting: move it to the profile, or give the user readonly=2.',
  184: 'An alias may be hiding a column of the same name: qualify the column with its table.',
  215: 'Add the column to GROUP BY, or put it inside an aggregate function.',
  497: "Give the gateway's user that grant.",
};

/** ClickHouse's message without its code, its echo of the query and its list of every token it could take. */
export function gistOf({ detail }: QueryError): string {
  const [gist = ''] = detail
    .replace(/^Code: \d+\. (DB::Exception: )*/, '')
    // This bracket is the one that we close the query with.
    .replace(/:? failed at position [^:]*: \) ?\. .*/s, ' at the end of the SQL')
    .replace(/:? failed at position \d+ \((.{0,60}?)\)?(?::|\n| \(line|$).*/s, ' at "$1"')
    .split(
      /[.:]? (?:in scope|in query|while executing|while processing|maybe you meant|\([A-Z_]+\) \(version)/i,
    );
  return `${gist.replace(/\s+/g, ' ').replace(/\.$/, '')}.`;
}

/** Says what ClickHouse found wrong with a field's SQL, on which line, and the likely mend. */
export async function sqlProblem(
  database: Database,
  definition: SqlDefinition,
  error: QueryError,
): Promise<Problem> {
  const { sql } = definition;
  const { detail, errorNumber = 0 } = error;
  const gist = gistOf(error);
  const culprit = /[`'](?:[^`']*\.)?([^`']+)[`']/.exec(gist)?.[1];
  const tokens = tokenize(sql);
  const line = /\(line (\d+), col/.exec(detail)?.[1];
  const offset = tokens.find((token) => culprit && nameOf(token) === culprit)?.start ?? 0;

  const names = tokens.flatMap((token) => nameOf(token) ?? []);
  const candidates = culprit ? await candidatesFor(database, errorNumber, names) : [];
  const hint = /Maybe you meant:? \[?'?([^'\]?]+)/.exec(detail)?.[1];
  const sampleMend = tokens.some(({ kind }) => kind === 'parameter')
    ? 'If a made-up value for a parameter is to blame, give its argument a default.'
    : undefined;
  return {
    place: placeOfLine(definition, line ? Number(line) - 1 : linesBefore(sql, offset)),
    message: `${definition.name}: ${gist}`,
    mend: hint
      ? `Did you mean "${hint}"?`
      : (nearMiss(culprit ?? '', candidates) ?? MENDS[errorNumber] ?? sampleMend),
  };
}

/** The names that a missing table or column could be a slip for. They are a courtesy, so a failure gives none. */
async function candidatesFor(database: Database, errorNumber: number, names: string[]): Promise<string[]> {
  const sql = {
    [UNKNOWN_TABLE]:
      'SELECT name FROM system.tables WHERE database = currentDatabase() OR has({names:Array(String)}, database)',
    [UNKNOWN_COLUMN]: 'SELECT DISTINCT name FROM system.columns WHERE table IN {names:Array(String)}',
  }[errorNumber];
  if (!sql) return [];
  const params = { names: `[${[...new Set(names)].map(quoteString)}]` };
  return (await database.rows<[string]>({ sql, params }).catch(() => [])).flat();
}
