import { isDeepStrictEqual } from 'node:util';
import type { Report } from '../catalog/problems.ts';
import { type Database, QueryError, type Statement } from '../clickhouse/database.ts';
import { needsBinary } from '../clickhouse/values/binary.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import { quoteString } from '../sql/quote.ts';
import { splitSettings } from '../sql/statements.ts';
import { describeColumns } from './describe-columns.ts';
import type { QueryPlan, ReadLimits, Row } from './plan.ts';
import { type Layout, type Needs, planLayout } from './plan-layout.ts';

type Read = Statement & ReadLimits;

/** What the last column of each row says if the columns are not of the planned types. Otherwise it is empty. */
const OTHER_TYPES = 'other types';

/** What does not bear on how a type is read: zones, enum names, layout and storage. */
const INCIDENTAL = /'(?:[^'\\]|\\.)*'|[ \n()]|LowCardinality/g;
/** In RowBinary an enum is sent by number, so there its names count. */
const INCIDENTAL_IN_BINARY = /[ \n()]|LowCardinality/g;

/** ClickHouse's numbers for the errors that a CAST meets once its column has changed or gone. */
const CAST_ERRORS = new Set([6, 38, 41, 42, 43, 47, 53, 70, 349]);

/** A result that cannot be served unaltered. Its message names no data, so a client may see it. */
export function unreadable(message: string, detail = message): QueryError {
  return new QueryError('QUERY_FAILED', message, { fault: 'statement', detail });
}

/**
 * Puts a query inside one that casts each column to its wire type, and adds a verdict on each row. The query
 * that gives the rows also vouches for their types, so no ALTER can slip in between. `ignore(*)` keeps ClickHouse
 * from dropping a column that no field reads, such as a `throwIf`.
 */
function wrap({ sql, maxRows }: Read, { selected, expressions }: Layout): string {
  const incidental = selected.some(({ type }) => needsBinary(type)) ? INCIDENTAL_IN_BINARY : INCIDENTAL;
  const typeNames = selected.map(({ reference }) => `toTypeName(${reference})`);
  const actual = `replaceRegexpAll(arrayStringConcat([${typeNames}], ';'), ${quoteString(incidental.source)}, '')`;
  const planned = quoteString(selected.map(({ type }) => type.text.replace(incidental, '')).join(';'));
  const verdict = `if((${actual} != ${planned}) + ignore(*) > 0, '${OTHER_TYPES}', '')`;
  // Some settings count only on the outermost query, and a subquery's are dropped if the user may not set them.
  const { query, settings } = splitSettings(sql);
  const limit = maxRows === undefined ? '' : `LIMIT ${maxRows + 1} `;
  return `SELECT ${[...expressions, verdict].join(', ')} FROM (${query}) ${limit}${settings}`;
}

/** Gives, rather than throws, a failure that new column types could explain. */
async function fetchRows(database: Database, statement: Read, layout: Layout): Promise<Row[] | QueryError> {
  const blankRow = layout.blanks.join(', ') || undefined;
  const rows = await database
    .rows({ ...statement, sql: wrap(statement, layout), blankRow })
    .catch((error) => {
      if (error instanceof QueryError && CAST_ERRORS.has(error.errorNumber ?? 0)) return error;
      throw error;
    });
  if (rows instanceof QueryError) return rows;
  if (rows.length > (statement.maxRows ?? Infinity)) {
    const message = `The result has more than ${statement.maxRows} rows.`;
    throw new QueryError('RESULT_TOO_LARGE', message, { fault: 'view', detail: message });
  }
  if (rows[0]?.at(-1) === OTHER_TYPES) return unreadable('The types of the result have changed.');
  try {
    return rows.map(layout.decode);
  } catch (error) {
    if (!(error instanceof Mismatch)) throw error;
    throw unreadable(`The result cannot be read exactly: ${error.message}`);
  }
}

/**
 * Reads rows exactly, with no settings. When the columns turn out to be other than they were, it describes them
 * again and retries once. `choiceOf` tells apart the parameters that select other columns or tables.
 */
export function createReader(
  needs: Needs,
  first: Layout,
  choiceOf: (statement: Statement) => string,
): QueryPlan['read'] {
  const layouts = new Map<string, Layout>();
  const refuse: Report = ({ message, mend }) => {
    throw unreadable('The result no longer fits its type.', `${message} ${mend ?? ''}`);
  };
  return async (database, statement) => {
    const choice = choiceOf(statement);
    const known = layouts.get(choice) ?? first;
    const outcome = await fetchRows(database, statement, known);
    if (Array.isArray(outcome)) return outcome;
    const layout = planLayout(needs, await describeColumns(database, statement), refuse);
    if (isDeepStrictEqual(layout.selected, known.selected)) throw outcome;
    layouts.set(choice, layout);
    const retried = await fetchRows(database, statement, layout);
    if (Array.isArray(retried)) return retried;
    throw retried;
  };
}
