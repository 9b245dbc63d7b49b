import {
  type GraphQLInputField,
  getNullableType,
  isInputObjectType,
  isListType,
  isNonNullType,
} from 'graphql';
import type { Lineage } from '../../analysis/lineage.ts';
import type { InsertDefinition } from '../../catalog/definitions.ts';
import { reachesDirective } from '../../catalog/directives.ts';
import { type Problem, placeOf, type Report } from '../../catalog/problems.ts';
import type { Bound, Database } from '../../clickhouse/database.ts';
import { isFault } from '../../clickhouse/failures.ts';
import { Mismatch } from '../../clickhouse/values/mismatch.ts';
import { ClientError } from '../../errors.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { attempt } from '../attempt.ts';
import { checkTenantInsert } from '../check-tenant.ts';
import { type Cell, type InputRow, planCell } from './cells.ts';
import { whyNoRetry } from './deduplication.ts';
import { inspectTarget, type Target } from './target.ts';

/** A row's values in the order of the plan's cells. */
export type BoundRow = readonly Bound[];

export interface InsertPlan {
  readonly definition: InsertDefinition;
  readonly target: Target;
  readonly cells: readonly Cell[];
  /** Which of the cells come from claims. */
  readonly claimed: readonly number[];
  /** Each row has a value of its own in some column, so an equal row in the table is this very row. */
  readonly hasRowId: boolean;
  /** The statement that rows follow. See `dataOf` for their format. */
  readonly sql: string;
  /** Why an insert must not be sent a second time. Undefined if it may be. */
  readonly noRetry: Mismatch | undefined;
  /** Checks every value of the `rows` argument. Throws `BAD_USER_INPUT`, or `FORBIDDEN` for a claim. */
  bind(rows: unknown): BoundRow[];
}

const SIGNATURE = 'Declare it as (rows: [YourInput!]!, idempotencyKey: String): Int!';

/** Holds a mutation against its table. Gives undefined after reporting any problem. */
export async function planInsert(
  lineage: Lineage,
  definition: InsertDefinition,
  report: Report,
  needsRetries = definition.field.args.some(({ name }) => name === 'idempotencyKey'),
): Promise<InsertPlan | undefined> {
  const { database } = lineage;
  const problems: Problem[] = [];
  const note: Report = (problem) => problems.push(problem) && report(problem);
  const check = <T>(step: () => T, place = definition.place): T | undefined =>
    attempt(note, place, definition.name, step);
  const fail = (error: unknown, place = definition.place): undefined =>
    check(() => {
      throw error;
    }, place);

  const fields = check(() => rowFieldsOf(definition));
  const target = await inspectTarget(lineage, definition.table).catch(fail);
  if (!fields || !target) return undefined;

  const cells: Cell[] = [];
  for (const field of fields) {
    await planCell(lineage, field, target.route, cells).then(
      (cell) => cells.push(cell),
      (error) => fail(error, placeOf(field.astNode)),
    );
  }
  const names = cells.map(({ column }) => quoteIdentifier(column.name)).join(', ');
  await checkMayWrite(database, target, names).catch(fail);
  if (problems.length === 0) await checkTenantInsert(lineage, definition, target, cells, note);
  if (problems.length > 0) return undefined;

  const required = cells.filter(({ isRequired }) => isRequired).map(({ column }) => column.name);
  const { rowId } = definition;
  if (rowId !== undefined && !required.includes(rowId)) {
    const mend = `Name a column that a required field fills: ${required.join(', ') || 'the input has none'}.`;
    return fail(new Mismatch(`rowId names "${rowId}", which not every row fills.`, mend));
  }
  const noRetry = await whyNoRetry(database, target, new Set(required));
  if (needsRetries && noRetry) return fail(noRetry);

  return {
    definition,
    target,
    cells,
    claimed: fields.flatMap((field, at) => (reachesDirective(field, 'claim') ? at : [])),
    hasRowId: required.includes(rowId ?? 'id'),
    sql: `INSERT INTO ${target.sql} (${names}) FORMAT TSVWithNamesAndTypes`,
    noRetry,
    bind: (rows) =>
      ([] as InputRow[]).concat((rows ?? []) as InputRow).map((row, index) => bindRow(cells, row, index)),
  };
}

function rowFieldsOf({ field }: InsertDefinition): GraphQLInputField[] {
  for (const { name, type } of field.args) {
    if (name === 'rows' || (name === 'idempotencyKey' && /^(String|ID)!?$/.test(String(type)))) continue;
    throw new Mismatch(
      `"${name}: ${type}" is not an argument that @insert takes.`,
      `${SIGNATURE}, with every column, @claim ones too, as a field of the input.`,
    );
  }
  if (!/^Int!?$/.test(String(field.type)))
    throw new Mismatch('@insert returns the number of rows.', SIGNATURE);
  let type = getNullableType(field.args.find(({ name }) => name === 'rows')?.type);
  if (isListType(type) && isNonNullType(type.ofType)) type = type.ofType.ofType as typeof type;
  if (!isInputObjectType(type))
    throw new Mismatch('"rows" must be a list of input objects, none null.', SIGNATURE);
  return Object.values(type.getFields());
}

async function checkMayWrite(database: Database, { sql: table }: Target, columns: string): Promise<void> {
  const [readonly] = await database.rows({ sql: "SELECT toString(getSetting('readonly'))", asWriter: true });
  // The backup, which may answer at the start, is never written to.
  if ('mayLag' in database && database.mayLag) return;
  if (readonly?.[0] !== '0') {
    throw new Mismatch('This user is read-only.', 'Use one with readonly = 0, and limit it with grants.');
  }
  // Older servers do not know CHECK GRANT. There the first insert tells.
  const granted = await database
    .rows({ sql: `CHECK GRANT INSERT(${columns}) ON ${table}`, asWriter: true })
    .catch((error) => (isFault(error, 'statement') ? [] : Promise.reject(error)));
  if (granted[0]?.[0] === 0)
    throw new Mismatch(`This user may not write to ${table}.`, `Run GRANT INSERT ON ${table}.`);
}

function bindRow(cells: readonly Cell[], row: InputRow, index: number): BoundRow {
  try {
    return cells.map(({ bind }) => bind(row));
  } catch (error) {
    if (!(error instanceof ClientError) || error.code !== 'BAD_USER_INPUT') throw error;
    throw new ClientError(error.code, `rows[${index}]: ${error.message}`);
  }
}
