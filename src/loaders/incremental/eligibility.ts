import { familyOf, isPick } from '../../analysis/aggregates.ts';
import { clockNamed, isBareClock } from '../../analysis/clock.ts';
import { about, columnsReached, isInEveryPart, readColumns } from '../../analysis/defaults.ts';
import { type FunctionFacts, isKnownDeterministic, readFunctions } from '../../analysis/functions.ts';
import { readOwnTree } from '../../analysis/read-tree.ts';
import { isRepeatable } from '../../analysis/repeatable.ts';
import { isHarmless, settingsIn } from '../../analysis/settings.ts';
import type { Call, Node, Table } from '../../analysis/tree.ts';
import { findAll } from '../../analysis/walk.ts';
import type { Database, Params } from '../../clickhouse/database.ts';
import { isOlder } from '../../clickhouse/version.ts';
import { nameDefinedTwice } from '../../sql/selects.ts';
import { splitSettings } from '../../sql/statements.ts';
import { findPhrase, tokenize } from '../../sql/tokens.ts';
import type { Flat } from './flatten.ts';
import { Ineligible, refuseIf } from './ineligible.ts';
import type { Named } from './open-views.ts';

const NEEDED_VERSION = '25.8';
/** Among the harmless settings, these alter what SQL means, or which rows it reads. */
const BEARS_ON_RESULT =
  /^(final|join_use_nulls|session_timezone|prefer_|select_sequential|(enable|allow)_|do_not_merge)/;
/** Whatever their merges do, a query without FINAL reads the rows of each part as they are. */
const HAS_PARTS = /^(?!Shared)\w*MergeTree$/;

/** What the checks of all of a statement's steps share. */
export interface Server {
  readonly database: Database;
  readonly currentDatabase: string;
  readonly functions: ReadonlyMap<string, FunctionFacts>;
  readonly named: Map<string, Named>;
}

export async function readServer(database: Database): Promise<Server> {
  const [[version = '', currentDatabase = '', setting] = []] = await database.rows<string[]>({
    sql: `SELECT version(), currentDatabase(), any(name) FROM system.settings
      WHERE name IN ('additional_table_filters', 'additional_result_filter', 'final', 'empty_result_for_aggregation_by_empty_set')
        AND value NOT IN ('', '{}', '0')`,
  });
  refuseIf(
    isOlder(version, NEEDED_VERSION),
    `it needs ClickHouse ${NEEDED_VERSION} or later, and this is ${version}`,
  );
  refuseIf(setting, `the user's profile sets ${setting}`);
  return { database, currentDatabase, functions: await readFunctions(database), named: new Map() };
}

/** Refuses what the tree does not show. `sql` has its views written out. */
export async function checkText({ database, functions }: Server, sql: string, params: Params): Promise<void> {
  const { query, settings } = splitSettings(sql);
  const refused =
    settingsIn(query)[0] ??
    settingsIn(`SELECT 1 ${settings}`).find(({ name }) => !isHarmless(name) || BEARS_ON_RESULT.test(name));
  refuseIf(refused, `it has ${refused?.name} in a SETTINGS clause. Move that to the user's profile`);
  refuseIf(findPhrase(tokenize(sql), 'WITH RECURSIVE').length > 0, 'it has WITH RECURSIVE');
  // The tree shows the body of a user's function, which can be replaced at any time.
  const own = callsIn(sql).find((name) => functions.get(name.toLowerCase())?.isBuiltIn === false);
  refuseIf(own, `${own}() is a function that can be replaced at any time. Write its body instead`);
  const twice = nameDefinedTwice(query);
  refuseIf(twice, `the name ${twice} from a WITH clause is given twice. Rename one`);

  const tokens = tokenize(sql);
  const words = tokens.filter(({ text }, at) => isBareClock(text) && tokens[at + 1]?.text !== '(');
  const columns = words.length > 0 ? findAll('column', [await readOwnTree(database, { sql, params })]) : [];
  const named = words.find(
    (word) =>
      tokens[tokens.indexOf(word) - 1]?.text === 'AS' || columns.some(({ name }) => name === word.text),
  );
  refuseIf(named, `the name ${named?.text} is also that of a clock function. Rename it`);
}

export function checkAggregates(aggregates: readonly Call[], { wasSorted }: Flat): void {
  for (const { name } of aggregates) {
    refuseIf(
      !familyOf(name) && !isPick(name),
      `${name}() is not known to be independent of the order of rows`,
    );
    refuseIf(
      isPick(name) && wasSorted,
      `${name}() follows a subquery's ORDER BY. Write argMin() or argMax() instead`,
    );
  }
}

export function varies({ functions }: Server, name: string): boolean {
  const facts = functions.get(name.toLowerCase());
  return facts !== undefined && !(facts.isDeterministic ?? isKnownDeterministic(name));
}

/**
 * Refuses whatever could give another value for the same part of the `first` table, while all definitions and all
 * other tables stay the same. `kept` is all that goes into the states. Gives those other tables.
 */
export async function checkKept(server: Server, first: Table, kept: readonly Node[]): Promise<Named[]> {
  const name = findAll('call', kept).find(
    (call) => varies(server, call.name) && !clockNamed(call.name)?.at && call.name !== 'arrayJoin',
  )?.name;
  const mend = name?.startsWith('dict') ? '. Call it after grouping, or join a MergeTree table' : '';
  refuseIf(name, `${name}() may give another value for the same rows${mend}`);
  refuseIf(
    first.isFinal,
    'it has FINAL, which combines the rows of different parts. Aggregate them instead, as sum() or argMax() does',
  );
  const subqueries = findAll('query', kept);
  refuseIf(
    !isRepeatable(
      subqueries.map((root) => ({ kind: 'statement', statement: { sql: '' }, settings: [], root })),
    ),
    'a subquery below its aggregate may give other rows each time, as with any() or a LIMIT among ties',
  );

  const columns = findAll('column', kept);
  const own = namedOf(server, first);
  const others = new Set<Named>();
  for (const table of findAll('table', kept)) {
    const named = namedOf(server, table);
    await checkColumns(
      server,
      named,
      columns.flatMap((column) => (column.source === table.id ? column.name : [])),
    );
    if (table === first) continue;
    refuseIf(
      named === own,
      `its aggregate reads ${own.name} twice, so new rows can alter what old ones add up to`,
    );
    refuseIf(
      named.rows > own.rows,
      `${named.name} is larger than ${own.name}. Put the large table first in FROM`,
    );
    others.add(named);
  }
  return [...others];
}

export function namedOf({ named }: Server, { name }: Table): Named {
  const table = named.get(name);
  if (!table) throw new Ineligible(`${name} is not a table that it names in FROM or JOIN`);
  refuseIf(
    !HAS_PARTS.test(table.engine),
    `the engine of ${table.name} is ${table.engine}, and not of the MergeTree family`,
  );
  refuseIf(/\bUNIQUE KEY\b/.test(table.definition), `${table.name} has a unique key`);
  return table;
}

async function checkColumns(server: Server, table: Named, used: readonly string[]): Promise<void> {
  const { database } = server;
  const [columns = []] = (await readColumns(database, about(table))).values();
  const virtual = used.find((name) => name.startsWith('_') && columnsReached(columns, [name]).length === 0);
  refuseIf(virtual, `it reads the virtual column ${virtual}`);
  refuseIf(
    columns.some(({ name }) => name === '_part'),
    `${table.name} has a column named _part`,
  );
  for (const { name, isAlias, expression } of columnsReached(columns, used)) {
    const isVarying =
      callsIn(expression).some((call) => varies(server, call)) ||
      /\b(current_|curdate|localtime|select\b|(global)?(not)?in[ (]+[`a-z_])/i.test(expression);
    refuseIf(
      isVarying && (isAlias || !(await isInEveryPart(database, table, name))),
      `the column ${name} is worked out as it is read, from ${expression}`,
    );
  }
}

function callsIn(sql: string): string[] {
  return tokenize(sql).flatMap(({ text }, at, tokens) => (tokens[at + 1]?.text === '(' ? text : []));
}
