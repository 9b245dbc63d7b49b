import DataLoader from 'dataloader';
import type { Database, Statement } from '../clickhouse/database.ts';
import { toClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import type { Lookups, ReadLimits, Row, SelectedBoard, SelectedPanel } from '../plans/plan.ts';
import { unreadable } from '../plans/read-exactly.ts';
import type { Services } from '../services.ts';
import { Allowance } from './allowance.ts';
import { assertBytesWithin, assertRowsWithin, type Content, contentOf, rowCountOf } from './content.ts';
import type { Incremental, Reading } from './incremental/incremental.ts';
import type { Runnable } from './incremental/incremental-query.ts';
import type { Loader, Member } from './loader.ts';
import { type Joiner, type LookedUp, withJoiner } from './lookups.ts';
import { loaderOver } from './view-loader.ts';

/** Reads a board's selected panels in one statement, and gives each member an object with a property for each. */
export function createBoardLoader(
  services: Services,
  open: OpenSession,
  board: SelectedBoard,
  lookups: Lookups,
  incremental: Incremental,
): Loader {
  const { settings } = services;
  const { name } = board.definition;
  const rowSource = incremental.rowsFor({
    name,
    fingerprint: board.fingerprint,
    sqls: board.panels.map(({ sql }) => sql),
    batchBy: undefined,
    isAllowed: board.panels.every(({ plan }) => plan.definition.incremental),
  });

  async function contentFor(
    { panels = {}, joins }: Member,
    found: readonly Row[][],
    { join }: Joiner,
  ): Promise<Content> {
    const lookedUp: LookedUp = {};
    const contents = await Promise.all(
      Object.entries(panels).map(async ([slot, position]) => {
        const own = joins.flatMap(({ path: [first, ...path], ...rest }) =>
          first === slot ? { ...rest, path } : [],
        );
        const rows = await join(found[position] as Row[], own, lookedUp);
        return [slot, contentOf(settings, (board.panels[position] as SelectedPanel).plan, rows)] as const;
      }),
    );
    const leftOut = contents.flatMap(([, content]) => content.leftOut ?? []);
    const content = {
      value: Object.fromEntries(contents.map(([slot, { value }]) => [slot, value])),
      json: `{${contents.map(([slot, { json }]) => `${JSON.stringify(slot)}:${json}`)}}`,
      leftOut: leftOut.length > 0 ? leftOut : undefined,
      lookedUp: joins.length > 0 ? lookedUp : undefined,
    };
    assertRowsWithin(settings, rowCountOf(content));
    assertBytesWithin(settings, Buffer.byteLength(content.json));
    return content;
  }

  return loaderOver(open, { name }, async (session, { params, members, payer }) => {
    const allowance = new Allowance(settings, session);
    const read: Reading['read'] = (runnable) =>
      readTogether(session, board, runnable, allowance.limitsFor(1));
    const found = await rowSource({ session, params, read });
    for (const { length } of found) allowance.count(length);
    return withJoiner(services, lookups, session, { allowance, payer }, (joiner) =>
      Promise.all(members.map((member) => contentFor(member, found, joiner).catch(toClientError))),
    );
  });
}

/**
 * Each panel's plan reads its rows as if it were alone, and their statements are sent as one. A plan that finds its
 * columns changed reads again by itself. Those rows are of another moment, so then all panels are read once more.
 */
async function readTogether(
  database: Database,
  board: SelectedBoard,
  runnable: Runnable,
  limits: ReadLimits,
  isRetry = false,
): Promise<Row[][]> {
  const { sqls, params, externalTables } = runnable;
  const union = new DataLoader(
    (statements: readonly Statement[]) =>
      readUnion(database, statements, { ...limits, params, externalTables, settings: board.settings }),
    { cache: false },
  );
  let isApart = false;
  const found = await Promise.all(
    board.panels.map(({ plan, prefix }, at) => {
      let hasRead = false;
      const rows = (statement: Statement): Promise<unknown[][]> => {
        isApart ||= hasRead;
        const answer = hasRead ? database.rows(statement) : union.load(statement);
        hasRead = true;
        return answer;
      };
      // The plan knows its parameters by their own names.
      const own = Object.entries(params).flatMap(([name, value]) =>
        name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : [],
      );
      const statement = {
        ...limits,
        sql: sqls[at] as string,
        externalTables,
        params: { ...params, ...Object.fromEntries(own) },
      };
      return plan.read(Object.create(database, { rows: { value: rows } }), statement);
    }),
  );
  if (!isApart) return found;
  if (isRetry) throw unreadable('The types of the result keep changing.');
  return readTogether(database, board, runnable, limits, true);
}

/** Each row travels as JSON text, so that statements with different columns fit one UNION. Each keeps its order. */
async function readUnion(
  database: Database,
  statements: readonly Statement[],
  common: Omit<Statement, 'sql'>,
): Promise<unknown[][][]> {
  const selects = statements.map(
    ({ sql }, at) => `SELECT toUInt8(${at}), toJSONString(tuple(*)), '' FROM (${sql})`,
  );
  const rows = await database.rows<[position: number, json: string, blank: '']>({
    ...common,
    sql: selects.join('\nUNION ALL '),
    blankRow: "toUInt8(0), ''",
  });
  const found = statements.map((): unknown[][] => []);
  // With `enable_named_columns_in_function_tuple`, a row is an object.
  for (const [position, json] of rows) found[position]?.push(Object.values(JSON.parse(json)));
  return found;
}
