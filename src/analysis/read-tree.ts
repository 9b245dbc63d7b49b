import type { Bound, Database, Statement } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { unquote } from '../sql/quote.ts';
import { parameterOf, type Token, tokenize } from '../sql/tokens.ts';
import { explain, type Line } from './explain.ts';
import type { Lineage } from './lineage.ts';
import { call, knownValueOf, stringOf, unknown } from './nodes.ts';
import { readSource, type Scope } from './read-nodes.ts';
import { revealParameters, revealScalars, revealViews } from './reveal.ts';
import { settingsIn } from './settings.ts';
import type { TableDefinition } from './system-tables.ts';
import type { Call, Expression, Source, Tree } from './tree.ts';
import { nodesOf } from './walk.ts';

/** Those that never change, and the one that a recursive `WITH` makes for itself. */
const GENERATED_TABLES =
  /^system\.(one|numbers|numbers_mt|zeros|zeros_mt|primes)$|^_temporary_and_external_tables\./;
/** Table functions that read nothing but their arguments. */
const GENERATORS = /^(numbers(_mt)?|zeros(_mt)?|(SQLStandard)?values|null|format|generate_?series|primes)$/i;
const NAMES_TABLE = /^(dict|joinGet)/;

type Arguments = ReadonlyMap<string, Expression>;

interface Reading {
  readonly database: Database;
  readonly lineage: Lineage | undefined;
  /** The views and tables that are being opened, outermost first. */
  readonly path: readonly string[];
}

/**
 * Reads statements, and opens all that they read. One lineage asks ClickHouse about a statement only once.
 * SQL that ClickHouse refuses gives an `unknown` node. It rejects only if the server or the login fails.
 */
export async function readTrees(lineage: Lineage, statements: readonly Statement[]): Promise<Tree[]> {
  const reading = { database: lineage.database, lineage, path: [] };
  const trees: Tree[] = [];
  for (const statement of statements) {
    trees.push(await lineage.once(`tree of ${JSON.stringify(statement)}`, () => read(reading, statement)));
  }
  return trees;
}

/** Reads one statement without a lineage: no table has a definition, and no view is opened. */
export function readOwnTree(database: Database, statement: Statement): Promise<Tree> {
  return read({ database, lineage: undefined, path: [] }, statement);
}

async function read(reading: Reading, statement: Statement, args?: Arguments): Promise<Tree> {
  const { database, lineage, path } = reading;
  const tokens = new Map(tokenize(statement.sql).map((token) => [token.start, token]));
  const scope: Scope = {
    name: path.at(-1) ?? 'the query',
    variables: new Map(),
    parameter(offset, value): Expression {
      const { name, type } = parameterOf(tokens.get(offset) as Token);
      const given = args?.get(name);
      if (!given) return { kind: 'parameter', name, type, offset, value };
      return { ...call('_CAST', [given, stringOf(type)]), type, value };
    },
    table: (name, given) => openTable(reading, name, given),
    called: (name, given) => openCall(reading, name, given),
  };
  const ask = (): Promise<Line> =>
    explainAll(database, statement, (name) => lineage?.find(name)?.select.includes('{') === true);
  const root = await (lineage?.once(JSON.stringify(statement), ask) ?? ask())
    .then((line) => readSource(line, scope))
    .catch((error) => {
      if (!isFault(error, 'statement', 'view') || error.code === 'UNAVAILABLE') throw error;
      const name = /\(([A-Z_]+)\) \(version/.exec(error.detail)?.[1] ?? 'unnamed';
      return unknown(scope.name, `ClickHouse error ${error.errorNumber ?? 0}, ${name}`);
    });
  return { kind: 'statement', statement, settings: settingsIn(statement.sql), root };
}

async function explainAll(
  database: Database,
  { sql, ...rest }: Statement,
  takesParameters: (name: string) => boolean,
): Promise<Line> {
  const revealed = revealViews(revealParameters(sql), takesParameters);
  const line = await explain(database, { ...rest, sql: revealed });
  const hidesScalar = ({ attributes, children }: Line): boolean =>
    attributes.function_name === '__getScalar' || children.some(hidesScalar);
  return hidesScalar(line) ? explain(database, { ...rest, sql: revealScalars(revealed) }) : line;
}

async function openTable(reading: Reading, name: string, args: Arguments = new Map()): Promise<Source> {
  if (GENERATED_TABLES.test(name)) return { kind: 'generated', id: '', args: [], behind: [] };
  const { lineage, path } = reading;
  const definition = lineage?.find(name);
  if (!lineage || !definition) return { kind: 'table', id: '', name, definition: undefined, behind: [] };
  const inner = { ...reading, path: [...path, definition.id] };
  if (definition.engine === 'View') return openView(inner, definition, args);
  const behind = await openAll(inner, await lineage.tablesBehind(definition));
  return { kind: 'table', id: '', name: definition.id, definition, behind };
}

/** A Merge table may match its own name, and does not read itself. */
async function openAll(reading: Reading, names: readonly string[]): Promise<Source[]> {
  const sources: Source[] = [];
  for (const name of names) if (!reading.path.includes(name)) sources.push(await openTable(reading, name));
  return sources;
}

/** Each argument comes as `toString(value)`, which is also how ClickHouse hands it to the view. */
async function openView(
  reading: Reading,
  { id: name, select }: TableDefinition,
  given: Arguments,
): Promise<Source> {
  const args = new Map([...given].map(([key, text]) => [key, (text as Call).args[0] as Expression]));
  const params: Record<string, Bound> = {};
  for (const token of tokenize(select).filter(({ kind }) => kind === 'parameter')) {
    const { name: key, type } = parameterOf(token);
    const text = given.get(key);
    const value = type === 'Identifier' && textOf(text) === undefined ? undefined : knownValueOf(text);
    if (value !== undefined) params[key] = /^(Array|Tuple|Map)\b/.test(type) ? unquote(value) : value;
  }
  const body = await read(reading, { sql: select, params }, args);
  return { kind: 'view', id: '', name, args: [...args.values()], body };
}

async function openCall(reading: Reading, name: string, args: readonly Expression[]): Promise<Source> {
  const generated = (behind: Source[]): Source => ({ kind: 'generated', id: '', args, behind });
  const texts = args.map(textOf);
  if (GENERATORS.test(name)) return generated([]);
  if (texts.length > 0 && texts.every((text) => text !== undefined)) {
    if (NAMES_TABLE.test(name)) return generated(await openAll(reading, texts));
    const [pattern = '', database] = texts.toReversed();
    if (name === 'merge' && reading.lineage)
      return generated(await openAll(reading, await reading.lineage.matching(pattern, database)));
  }
  return { kind: 'opaque', id: '', name, args };
}

/** The text of a string that is the same in every run: no parameter and no subquery has a part in it. */
function textOf(node: Expression | undefined): string | undefined {
  const value = knownValueOf(node);
  const isFixed = nodesOf([node]).every(({ kind }) => kind === 'call' || kind === 'constant');
  return isFixed && value?.startsWith("'") ? unquote(value) : undefined;
}
