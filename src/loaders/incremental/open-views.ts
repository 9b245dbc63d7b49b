import { isDeepStrictEqual } from 'node:util';
import type { TableName } from '../../analysis/defaults.ts';
import { startsTable } from '../../analysis/reveal.ts';
import { among } from '../../analysis/system-tables.ts';
import type { Database } from '../../clickhouse/database.ts';
import { describeColumns } from '../../plans/describe-columns.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { edited, rangeOf } from '../../sql/selects.ts';
import { nameOf, spells, type Token, tokenize } from '../../sql/tokens.ts';
import { refuseIf } from './ineligible.ts';
import { DEFINITION_SQL } from './parts.ts';

/** A table or a view that some SQL names, as it was before that SQL was analysed. */
export interface Named extends TableName {
  readonly id: string;
  readonly engine: string;
  /** Compares with that of a listing. */
  readonly definition: string;
  readonly rows: number;
}

/** The tables that are named after FROM and JOIN. */
export function tablesNamedIn(
  tokens: readonly Token[],
  currentDatabase: string,
): { id: string; tokens: Token[] }[] {
  return tokens.flatMap((token, at) => {
    if (nameOf(token) === undefined || !startsTable(tokens, at)) return [];
    const own = tokens.slice(at, at + (tokens[at + 1]?.text === '.' ? 3 : 1));
    const id = `${own.length > 1 ? nameOf(token) : currentDatabase}.${nameOf(own.at(-1))}`;
    return tokens[at + own.length]?.text === '(' ? [] : { id, tokens: own };
  });
}

/** Writes each ordinary view out as a subquery. Adds all that the SQL names, through views too, to `named`. */
export async function openViews(
  database: Database,
  sql: string,
  currentDatabase: string,
  named: Map<string, Named>,
): Promise<string> {
  const tokens = tokenize(sql);
  const mentions = tablesNamedIn(tokens, currentDatabase);
  if (mentions.length === 0) return sql;
  const rows = await database.rows<[string, string, string, string, number | string | null, string]>({
    sql: `SELECT database, name, engine, ${DEFINITION_SQL}, total_rows, as_select
      FROM system.tables WHERE ${among(
        mentions.map(({ id }) => id),
        'name',
      )}`,
  });
  const edits = [];
  for (const { id, tokens: own } of mentions) {
    const [home, name = '', engine = '', definition = '', count, select = ''] =
      rows.find((row) => `${row[0]}.${row[1]}` === id) ?? [];
    if (home === undefined) continue;
    const isShadowed = tokens.some((token, at) => nameOf(token) === name && spells(tokens, at + 1, 'AS ('));
    refuseIf(isShadowed, `a WITH query has the name of the table ${name}. Rename it`);
    if (!named.has(id)) named.set(id, { id, database: home, name, engine, definition, rows: Number(count) });
    if (engine !== 'View') continue;
    const whole = `SELECT * FROM ${quoteIdentifier(home)}.${quoteIdentifier(name)}`;
    const [declared, selected] = await Promise.all(
      [whole, select].map((one) => describeColumns(database, { sql: one })),
    );
    refuseIf(
      !isDeepStrictEqual(declared, selected),
      `the columns of the view ${name} are not those of its query. Create it again`,
    );
    const hasAlias = tokens[tokens.indexOf(own.at(-1) as Token) + 1]?.text === 'AS';
    const opened = await openViews(database, select, home, named);
    edits.push({ ...rangeOf(own), text: `(${opened})${hasAlias ? '' : ` AS ${quoteIdentifier(name)}`}` });
  }
  return edited(sql, edits);
}
