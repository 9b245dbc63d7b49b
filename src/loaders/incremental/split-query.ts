import { isDeepStrictEqual } from 'node:util';
import { readOwnTree } from '../../analysis/read-tree.ts';
import type { Source } from '../../analysis/tree.ts';
import { findAll, isAggregating, nodesOf } from '../../analysis/walk.ts';
import type { Database, Params, Statement } from '../../clickhouse/database.ts';
import { describeColumns } from '../../plans/describe-columns.ts';
import { quoteString } from '../../sql/quote.ts';
import { edited, rangeOf, type Select, selectsIn, standingAlone } from '../../sql/selects.ts';
import { splitSettings } from '../../sql/statements.ts';
import { textOf } from '../../sql/tokens.ts';
import { checkText, readServer } from './eligibility.ts';
import { AboveAggregate } from './flatten.ts';
import { Ineligible, refuseIf } from './ineligible.ts';
import { type Named, openViews } from './open-views.ts';
import { listTables } from './parts.ts';
import { queryOf, unprintable } from './print-query.ts';
import { type Check, planCheck } from './self-check.ts';
import { attemptStep, type Splitting } from './split-step.ts';
import { filled, NOW_PARAMETER, pinClock, type Step, stepRowsOf } from './stages.ts';

// Each SELECT that aggregates one table's rows becomes a *step*, whose states are kept. In the statement it is
// replaced with a SELECT that merges those states. All else stays as it was written, and runs at each refresh.

/** A bare INTERPOLATE takes every column, and the tree does not show it. */
const INTERPOLATES = 'it has INTERPOLATE. Move WITH FILL to an outer SELECT';

/** The statements of one refresh: a view's, or one for each panel of a board. */
export interface Queries {
  readonly sqls: readonly string[];
  readonly params: Params;
  readonly batchBy?: string;
}

/** Eligible statements, taken apart. It holds for one set of parameters, but for `batchBy`, and one definition of its tables. */
export interface Split {
  /** The statements, with a placeholder for each step's states. */
  readonly templates: readonly string[];
  readonly steps: readonly Step[];
  readonly checks: readonly Check[];
  /** The steps' tables, and the views that were written out. */
  readonly tables: readonly Named[];
  /** The closing SETTINGS clause of a lone statement, which holds for its steps too. */
  readonly settings: string;
}

/** One statement with its steps replaced, and why any others that aggregate were left. */
interface Rewritten {
  readonly template: string;
  readonly checks: readonly Check[];
  readonly refusals: readonly Ineligible[];
}

/** Rejects with `Ineligible` unless the templates, over kept states, are sure to give what the statements give. */
export async function splitQueries(
  database: Database,
  { sqls, params: own, batchBy }: Queries,
): Promise<Split> {
  const server = await readServer(database);
  const params = { ...own, [NOW_PARAMETER]: String(Math.floor(Date.now() / 1000)) };
  const splitting: Splitting = { server, params, batchBy, steps: [] };
  const all: Rewritten[] = [];
  for (const sql of sqls) all.push(await rewrite(splitting, sql));

  const { steps } = splitting;
  const rows = steps.map((step) => stepRowsOf(step, []));
  for (const [at, { template, refusals }] of all.entries()) {
    const statement = { sql: filled(template, rows), params, externalTables: rows.map(({ table }) => table) };
    await checkRest(splitting, statement, refusals.at(-1));
    const [written, merged] = await Promise.all(
      [{ sql: sqls[at] as string, params }, statement].map((one) => describeColumns(database, one)),
    );
    refuseIf(
      !isDeepStrictEqual(written, merged),
      'its merged states would not have the same columns. Name each with AS',
    );
  }
  const views = [...server.named.values()].filter(({ engine }) => engine === 'View');
  const tables = [...new Set([...steps.flatMap(({ table, others }) => [table, ...others]), ...views])];
  await listTables(database, tables);
  return {
    templates: all.map(({ template }) => template),
    steps,
    checks: all.flatMap(({ checks }) => checks),
    tables,
    settings: sqls.length === 1 ? splitSettings(sqls[0] as string).settings : '',
  };
}

async function rewrite(splitting: Splitting, written: string): Promise<Rewritten> {
  const { server, params } = splitting;
  const { database } = server;
  const [formatted] = await database.rows<[string]>({ sql: `SELECT formatQuery(${quoteString(written)})` });
  const whole = await openViews(database, String(formatted), server.currentDatabase, server.named);
  await checkText(server, whole, params);
  const { query: sql, settings } = splitSettings(whole);
  const edits: { start: number; end: number; text: string }[] = [];
  const [checks, refusals]: [Check[], Ineligible[]] = [[], []];

  for (const select of selectsIn(sql)) {
    const { start, end } = rangeOf(select.tokens);
    if (edits.some((edit) => edit.start <= start && end <= edit.end)) continue;
    const alone = { sql: standingAlone(select, textOf(sql, select.tokens)), params };
    const query = await queryIn(database, alone, select);
    // The last refusal is the one that is shown, and any other says more than this.
    if (query.kind !== 'query') refusals.unshift(unprintable(query));
    if (query.kind !== 'query' || !isAggregating(query)) continue;
    const interpolates = select.tokens.some(({ text }) => text === 'INTERPOLATE');
    const outcome = interpolates ? new Ineligible(INTERPOLATES) : await attemptStep(splitting, query);
    if (outcome instanceof Ineligible) {
      if (!(outcome instanceof AboveAggregate)) refusals.push(outcome);
      continue;
    }
    const columns = await describeColumns(database, alone);
    const named = outcome.query.columns.map(({ value }, at) => ({ value, name: columns[at]?.name ?? '' }));
    const merged = { ...outcome, query: { ...outcome.query, columns: named } };
    const text = queryOf(merged.query, merged.from);
    // Its WITH clause stays for the rest of a union, and must not meet the new aliases.
    edits.push({ start, end, text: select.own ? `SELECT * FROM (${text})` : text });
    checks.push(planCheck(server, { sql, select, query, columns }, merged));
  }
  if (edits.length === 0) throw refusals.at(-1) ?? new Ineligible('it does not aggregate');
  return { template: pinClock(`${edited(sql, edits)} ${settings}`.trim()), checks, refusals };
}

/** The SELECT itself, from within those that carry the WITH clauses around it. */
async function queryIn(database: Database, alone: Statement, select: Select): Promise<Source> {
  const { root } = await readOwnTree(database, alone);
  return select.outer.reduce<Source>((outer) => (outer.kind === 'query' ? outer.from : outer), root);
}

/** What is left must be worth leaving, and must not see a step's table at another moment than its states do. */
async function checkRest(
  { server, steps }: Splitting,
  statement: Statement,
  refusal: Ineligible | undefined,
): Promise<void> {
  const tree = await readOwnTree(server.database, statement);
  for (const node of findAll('unknown', [tree])) throw unprintable(node);
  const mostRows = Math.max(...steps.map(({ table }) => table.rows));
  // What `dictGet` and `joinGet` look into has rows of its own.
  const read = nodesOf([tree], ({ kind }) => kind === 'generated');
  for (const { name } of read.filter((node) => node.kind === 'table' || node.kind === 'opaque')) {
    const table = server.named.get(name);
    const isOwn = table && !/^(View|Merge|Distributed|Buffer|Alias|MaterializedView)$/.test(table.engine);
    if (!isOwn && !name.startsWith('system.'))
      throw refusal ?? new Ineligible(`it reads ${name}, which may stand for the table that it aggregates`);
    if (steps.some((step) => step.table === table) || (table?.rows ?? 0) > mostRows)
      throw refusal ?? new Ineligible(`it also reads ${table?.name} outside an aggregate`);
  }
}
