import {
  type GraphQLInputField,
  getNullableType,
  isInputObjectType,
  isListType,
  isNonNullType,
} from 'graphql';
import type { InsertDefinition } from '../catalog/definitions.ts';
import { directiveOn, reachesDirective } from '../catalog/directives.ts';
import { nearMiss, type Problem, placeOf, type Report } from '../catalog/problems.ts';
import type { Bound, Database } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import { parseType } from '../clickhouse/values/types.ts';
import { ClientError } from '../errors.ts';
import { attempt } from '../plans/attempt.ts';
import { matchName } from '../plans/match-name.ts';
import { planInput } from '../plans/plan-input.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { type Column, inspectTarget, type Target } from './target.ts';

/** A row's values in the order of the plan's columns. */
export type BoundRow = readonly Bound[];

export interface InsertPlan {
  readonly definition: InsertDefinition;
  readonly target: Target;
  readonly columns: readonly Column[];
  /** Which of the columns come from claims. */
  readonly claimed: readonly number[];
  /** The statement that rows follow, in Values format. */
  readonly sql: string;
  /** Checks every value of the `rows` argument. Throws `BAD_USER_INPUT`, or `FORBIDDEN` for a claim. */
  bind(rows: unknown): BoundRow[];
}

type InputRow = Readonly<Record<string, unknown>>;

interface Cell {
  readonly column: Column;
  bind(row: InputRow): Bound;
}

const SIGNATURE = 'Declare it as (rows: [YourInput!]!, idempotencyKey: String): Int!';

/** Holds a mutation against its table. Gives undefined after reporting any problem. */
export async function planInsert(
  database: Database,
  definition: InsertDefinition,
  report: Report,
): Promise<InsertPlan | undefined> {
  const problems: Problem[] = [];
  const check = <T>(step: () => T, place = definition.place): T | undefined =>
    attempt((problem) => problems.push(problem) && report(problem), place, definition.name, step);
  const fail = (error: unknown): undefined =>
    check(() => {
      throw error;
    });

  const fields = check(() => rowFieldsOf(definition));
  const target = await inspectTarget(database, definition.table).catch(fail);
  if (!fields || !target) return undefined;

  const cells: Cell[] = [];
  for (const field of fields) check(() => cells.push(planCell(field, target, cells)), placeOf(field.astNode));
  const columns = cells.map(({ column }) => column);
  const names = columns.map(({ name }) => quoteIdentifier(name)).join(', ');
  await checkMayWrite(database, target, names).catch(fail);
  const takesKey = definition.field.args.some(({ name }) => name === 'idempotencyKey');
  if (takesKey && target.duplicates) fail(target.duplicates);
  if (problems.length > 0) return undefined;

  return {
    definition,
    target,
    columns,
    claimed: fields.flatMap((field, at) => (reachesDirective(field, 'claim') ? at : [])),
    sql: `INSERT INTO ${target.sql} (${names}) FORMAT Values`,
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

function planCell(
  field: GraphQLInputField,
  { columns, names: [table] }: Target,
  others: readonly Cell[],
): Cell {
  const { name } = field;
  const column = matchName(name, columns);
  if (!column) {
    const known = columns.map((candidate) => candidate.name);
    throw new Mismatch(
      `${table} has no column for "${name}".`,
      nearMiss(name, known) ?? `It has ${known.join(', ')}.`,
    );
  }
  if (column.defaultKind === 'MATERIALIZED' || column.defaultKind === 'ALIAS') {
    throw new Mismatch(
      `"${column.name}" is ${column.defaultKind}, so ClickHouse computes it.`,
      `Remove "${name}".`,
    );
  }
  if (others.some((other) => other.column === column)) {
    throw new Mismatch(
      `"${name}" is the second field for the column "${column.name}".`,
      'Remove one of them.',
    );
  }
  const bind = planInput(field, parseType(column.type));
  const isClaim = directiveOn(field, 'claim') !== undefined;
  return { column, bind: (row) => (row[name] === undefined && !isClaim ? column.omitted : bind(row[name])) };
}

async function checkMayWrite(database: Database, { sql: table }: Target, columns: string): Promise<void> {
  const [readonly] = await database.rows({ sql: "SELECT toString(getSetting('readonly'))" });
  // The backup, which may answer at the start, is never written to.
  if ('fromBackup' in database && database.fromBackup) return;
  if (readonly?.[0] !== '0') {
    throw new Mismatch('This user is read-only.', 'Use one with readonly = 0, and limit it with grants.');
  }
  // Older servers do not know CHECK GRANT. There the first insert tells.
  const granted = await database
    .rows({ sql: `CHECK GRANT INSERT(${columns}) ON ${table}` })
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
