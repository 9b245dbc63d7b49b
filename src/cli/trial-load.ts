import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer, text } from 'node:stream/consumers';
import { type ClickHouseType, parseType } from '../clickhouse/values/types.ts';
import { OperatorError } from '../errors.ts';
import { quoteIdentifier, quoteString } from '../sql/quote.ts';
import { nameOf, tokenize } from '../sql/tokens.ts';
import type { Console } from './console.ts';
import type { InsertedRows } from './script.ts';
import { trialOf } from './trial-types.ts';

// ClickHouse has no setting that keeps it from storing 300 in a UInt8 as 44, 10.999 as 10.99, or 31 February as
// 3 March. So it reads a file twice: first into wider types, storing nothing, to see whether each value would fit.

const DELIMITED = /^(CSV|TSV|TabSeparated)(Raw)?(WithNames)?$/i;
const NAMED = /^(JSON(Compact)?(Strings)?EachRow(WithNames)?|JSONLines|JSONL|NDJSON|TSKV)$/i;
/** For these, ClickHouse drops unknown columns whatever its settings say. */
const COLUMNAR = /^(Parquet|ORC|Arrow(Stream)?|Avro)$/i;
/** Each of those lists its columns at its start or at its end. */
const END_BYTES = 4 * 2 ** 20;
const MARK = 'livehouse: ';
const OVERRIDE =
  'Nothing was stored. Mend the file or the table, or let ClickHouse do as it likes with --unchecked.';

interface Column {
  readonly name: string;
  readonly type: ClickHouseType;
}

/** Whether a statement's rows are of a kind that `tryLoading` checks. */
export function takesTrial({ format, target }: InsertedRows): boolean {
  return target !== undefined && [DELIMITED, NAMED, COLUMNAR].some((formats) => formats.test(format));
}

/** Rejects with the cause if ClickHouse would drop or alter something in the file. */
export async function tryLoading(session: Console, rows: InsertedRows, file: string): Promise<void> {
  const { table, columns: listed, rest } = rows.target as NonNullable<InsertedRows['target']>;
  const described = await describe(session, `TABLE ${table}`);
  const names = listed ?? described.filter(({ isComputed }) => !isComputed).map(({ name }) => name);
  // A name that the table lacks is left for ClickHouse to refuse.
  const columns = names.flatMap((name) => described.find((column) => column.name === name) ?? []);
  if (columns.length < names.length) return;
  if (COLUMNAR.test(rows.format) && !tokenize(rest).map(nameOf).includes('input_format_skip_unknown_fields'))
    await refuseUnknownColumns(session, rows.format, file, names);

  const hasLiterals = DELIMITED.test(rows.format) || /Strings|TSKV/i.test(rows.format);
  const trials = columns.map(({ name, type }) => ({ name, type, ...trialOf(name, type, hasLiterals) }));
  const refusals = trials.flatMap(({ name, type, isAltered }) =>
    isAltered ? [[isAltered, `A value of ${JSON.stringify(name)} does not fit ${type.text}.`]] : [],
  );
  const showsBlanks = trials.every(({ readAs }) => /^(Nullable|Array|Map)/.test(readAs));
  // Where every column can be NULL, a row of nothing is data.
  if (DELIMITED.test(rows.format) && showsBlanks && !columns.every(({ type }) => type.nullable)) {
    const blanks = trials.map(({ name, readAs }) =>
      readAs.startsWith('Nullable') ? `isNull(${quoteIdentifier(name)})` : `empty(${quoteIdentifier(name)})`,
    );
    refusals.push([blanks.join(' AND '), 'A row has only empty cells, and would be stored as defaults.']);
  }
  if (refusals.length === 0) return;
  const structure = trials.map(({ name, readAs }) => `${quoteIdentifier(name)} ${readAs}`).join(', ');
  const checks = refusals.map(
    ([when, why]) => `throwIf(ifNull(${when}, 0), ${quoteString(`${MARK}${why}\n`)})`,
  );
  const [{ name, type }] = columns as unknown as [Column];
  const sql = `INSERT INTO ${table} (${quoteIdentifier(name)}) SELECT defaultValueOfTypeName(${quoteString(type.text)})
    FROM input(${quoteString(structure)}) WHERE ${checks.join(' + ')} > 0 ${rest}`;
  if (structure.includes('Variant('))
    await text(await session.run('SET allow_experimental_variant_type = 1'));
  await session.run(sql, createReadStream(file)).then(text, (error) => {
    const why = new RegExp(`Exception: ${MARK}(.*)`).exec(error.detail ?? '')?.[1];
    throw why ? new OperatorError(`${why}\n  ${OVERRIDE}`) : error;
  });
}

async function describe(session: Console, what: string): Promise<(Column & { isComputed: boolean })[]> {
  const { data } = JSON.parse(await text(await session.run(`DESCRIBE ${what} FORMAT JSONCompact`)));
  return (data as string[][]).map(([name = '', type = '', kind = '']) => ({
    name,
    type: parseType(type),
    isComputed: /^(MATERIALIZED|ALIAS|EPHEMERAL)$/.test(kind),
  }));
}

async function refuseUnknownColumns(
  session: Console,
  format: string,
  file: string,
  names: readonly string[],
): Promise<void> {
  const { size } = await stat(file);
  const ends = [{ end: END_BYTES - 1 }, { start: Math.max(END_BYTES, size - END_BYTES) }];
  const sample = Buffer.concat(await Promise.all(ends.map((end) => buffer(createReadStream(file, end)))));
  await text(await session.run(`SET max_query_size = ${4 * END_BYTES}`));
  // This keeps ORC to its end. Servers before 24.10 neither know nor need it.
  await session.run('SET input_format_orc_dictionary_as_low_cardinality = 0').then(text, () => {});
  // An Arrow file holds a stream, which can be read from its start alone.
  const [readAs, data] = /^Arrow$/i.test(format) ? ['ArrowStream', sample.subarray(8)] : [format, sample];
  const own = await describe(session, `format(${readAs}, base64Decode('${data.toString('base64')}'))`);
  const known = names.flatMap((name) => [name, name.split('.')[0]]).map((name) => name?.toLowerCase());
  const unknown = own.find(({ name }) => !known.includes(name.toLowerCase()));
  if (!unknown) return;
  throw new OperatorError(`The table has no column ${JSON.stringify(unknown.name)}.
  To leave out the columns that the table lacks, write before FORMAT: SETTINGS input_format_skip_unknown_fields = 1`);
}
