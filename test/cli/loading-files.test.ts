import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { runCommand } from '../support/command.ts';

let clickhouse: TestClickHouse;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql(
    "CREATE TABLE t (id UInt8, name String, place Tuple(x UInt8), at DateTime('UTC')) ENGINE = Memory",
  );
});
beforeEach(() => clickhouse.sql('TRUNCATE t'));
afterAll(() => clickhouse.stop());

async function load(sql: string, stdin?: string) {
  const { code, stderr } = await runCommand(['sql', sql], { env: { CLICKHOUSE_URL: clickhouse.url }, stdin });
  return { code, stderr, stored: await clickhouse.sql('SELECT id, name FROM t') };
}

test.each([
  ['CSVWithNames', 'id;name\n1;a\n', 'no column "id;name"'],
  ['CSVWithNames', 'Sales\nid,name\n1,a\n', 'no column "Sales"'],
  ['CSVWithNames', 'id\tname\n1\ta\n', 'no column "id\\tname"'],
  ['TSVWithNames', 'id,name\n1,a\n', 'no column "id,name"'],
  ['CSVWithNames', 'id,name,\n1,a,\n', 'blank name'],
  ['CSVWithNames', '', 'header is missing'],
  ['CSVWithNames', 'id,at\n1,01/02/2026 03:04:05\n', 'which number is the month'],
  ['JSONEachRow', '{"id":1}\n{"id":2,"nmae":"a"}', 'nmae'],
  ['JSONEachRow', '{"id":1,"place":{"lat":2}}', 'lat'],
])('sql stores nothing of the %s file %j, and names the cause', async (format, file, cause) => {
  expect(await load(`INSERT INTO t FORMAT ${format}`, file)).toEqual({
    code: 1,
    stderr: expect.stringContaining(cause),
    stored: '',
  });
});

test.each([
  ['INSERT INTO t FORMAT CSVWithNames', '\ufeffid,name\r\n1,a\r\n\r\n\r\n'],
  ['INSERT INTO t FORMAT CSVWithNames', 'id,name\r1,a\r'],
  ['INSERT INTO t FORMAT TSVWithNames', 'id\tname\n1\ta\n\n'],
  ['INSERT INTO t FORMAT TSVWithNames', 'id\tname\r\n1\ta\r\n'],
  [
    "INSERT INTO t SETTINGS format_csv_delimiter = ';', input_format_csv_skip_first_lines = 1, input_format_skip_unknown_fields = 1 FORMAT CSVWithNames",
    'Sales\nid;name;more\n1;a;b\n',
  ],
  [
    'SET input_format_skip_unknown_fields = 1; INSERT INTO t FORMAT JSONEachRow {"id":1,"name":"a","more":2}',
    '',
  ],
])('sql "%s" loads %j', async (sql, file) => {
  expect(await load(sql, file)).toEqual({ code: 0, stderr: '', stored: '1\ta' });
});

test.each([
  ['', '2026-01-02T12:04:05+09:00'],
  ["SETTINGS date_time_input_format = 'best_effort_us'", '01/02/2026 03:04:05'],
])('sql with "%s" reads the time %s', async (settings, time) => {
  await load(`INSERT INTO t ${settings} FORMAT CSVWithNames`, `at\n${`${time}\n`.repeat(10_000)}`);
  expect(await clickhouse.sql('SELECT at, count() FROM t GROUP BY at')).toBe('2026-01-02 03:04:05\t10000');
});

test('sql runs a script whose lines end in CR alone', async () => {
  const options = { env: { CLICKHOUSE_URL: clickhouse.url }, stdin: '-- A comment\rSELECT 1;\r' };
  expect(await runCommand(['sql'], options)).toMatchObject({ code: 0, stdout: '1\n' });
});

describe('what ClickHouse would alter or drop without a word', () => {
  const stored = () => clickhouse.sql('SELECT * FROM sales');
  const run = (args: string[], stdin) =>
    runCommand(['sql', ...args], { env: { CLICKHOUSE_URL: clickhouse.url }, stdin });
  const fileOf = (select: string, format: string) => clickhouse.bytes(`${select} FORMAT ${format}`);
  beforeEach(() =>
    clickhouse.sql(`CREATE OR REPLACE TABLE sales (n UInt8, "金额" Decimal(9, 2), day Date, tags Array(String),
      twice UInt16 MATERIALIZED 2 * n) ENGINE = Memory`),
  );

  test.each([
    ['sales FORMAT CSV', '1,1.5,2026-01-01,[]\n300,1,2026-01-01,[]\n', '"n" does not fit UInt8'],
    ['default.sales (`金额`) FORMAT TSV', '10.999\n', '"金额" does not fit Decimal(9, 2)'],
    ['TABLE sales FORMAT JSONEachRow', '{"day":"2026-02-31"}', '"day" does not fit Date'],
    ['sales FORMAT JSONEachRow', '{"day":"1969-07-20"}', '"day" does not fit Date'],
    ['sales FORMAT CSVWithNames', 'n,day\n1,2026-01-01\n,\n', 'only empty cells'],
    ["sales SETTINGS format_csv_delimiter = ';' FORMAT CSVWithNames", 'day;n\n;256\n', '"n" does not fit'],
  ])('is refused: %s %j', async (target, file, cause) => {
    expect(await run([`INSERT INTO ${target}`], file)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(cause),
    });
    expect(await stored()).toBe('');
  });

  test.each(['Parquet', 'ORC', 'Arrow', 'Avro'])('an unknown column in %s is refused', async (format) => {
    const file = await fileOf(
      'SELECT toInt32(1) AS n, randomString(20) AS nmae FROM numbers(500000)',
      format,
    );
    expect((await run([`INSERT INTO sales FORMAT ${format}`], file)).stderr).toContain('no column "nmae"');
    expect(await stored()).toBe('');
  });

  test('a file that fits is stored once, whatever the case of its names', async () => {
    const file = await fileOf(
      "SELECT 255 AS N, toDecimal64(1.25, 4) AS `金额`, toDate('2026-02-28') AS day, ['a'] AS tags",
      'Parquet',
    );
    expect(await run(['INSERT INTO sales FORMAT Parquet'], file)).toMatchObject({ code: 0, stderr: '' });
    expect(await stored()).toBe("255\t1.25\t2026-02-28\t['a']");
  });

  test('--unchecked lets ClickHouse cut the value', async () => {
    await run(['--unchecked', 'INSERT INTO sales (`金额`) FORMAT CSV'], '10.999');
    expect(await clickhouse.sql('SELECT `金额` FROM sales')).toBe('10.99');
  });
});

describe('values inside arrays, maps and tuples', () => {
  async function loadAs(type: string, format: string, file: string | Buffer) {
    await clickhouse.sql(`CREATE OR REPLACE TABLE nested (v ${type}) ENGINE = Memory`);
    const options = { env: { CLICKHOUSE_URL: clickhouse.url }, stdin: file };
    const { stderr } = await runCommand(['sql', `INSERT INTO nested FORMAT ${format}`], options);
    return { stderr, stored: await clickhouse.sql('SELECT * FROM nested') };
  }
  const refusal = { stderr: expect.stringContaining('"v" does not fit'), stored: '' };

  test.each([
    ['Array(Array(UInt8))', 'CSV', '"[[1],[2,300]]"'],
    ['Array(Nullable(Date))', 'TSV', "[NULL,'2026-02-31']"],
    ['Map(UInt8, String)', 'TSV', "{256:'a'}"],
    ['Map(String, Decimal(9, 2))', 'JSONEachRow', '{"v":{"a":10.999}}'],
    ['Array(Tuple(name String, "数量" Int8))', 'JSONEachRow', '{"v":[{"数量":128,"name":"a"}]}'],
    ['Tuple(Float64, Date)', 'CSV', '1.5,2026-02-31'],
    ["DateTime('UTC')", 'CSV', '1970-01-01T00:30:00+05:00'],
    ["DateTime('UTC')", 'CSV', '2120-01-01 00:00:00'],
  ])('%s refuses the %s row %s', async (type, format, file) => {
    expect(await loadAs(type, format, file)).toEqual(refusal);
  });

  test.each([
    [
      "Array(DateTime('UTC'))",
      'CSV',
      `"[1767225600,'2026-01-02 00:00:00']"`,
      "['2026-01-01 00:00:00','2026-01-02 00:00:00']",
    ],
    ['Map(Date, Tuple(Float32, UInt8))', 'TSV', "{'2026-02-28':(1.5,255)}", "{'2026-02-28':(1.5,255)}"],
    ['Tuple(n UInt8, day Date)', 'JSONEachRow', '{"v":{"day":"2026-02-28"}}', "(0,'2026-02-28')"],
    ["Nullable(DateTime('UTC'))", 'CSV', '1969-12-31T23:30:00-05:00\n\\N', '1970-01-01 04:30:00\n\\N'],
  ])('%s takes the %s row %s', async (type, format, file, stored) => {
    expect(await loadAs(type, format, file)).toEqual({ stderr: '', stored });
  });

  test('Parquet is checked as deeply', async () => {
    const type = 'Array(Tuple(n UInt8, day Date))';
    const fileWith = (n: number) =>
      clickhouse.bytes(
        `SELECT [(${n}, '2026-02-28')]::Array(Tuple(n Int32, day Date32)) AS v FORMAT Parquet`,
      );
    expect(await loadAs(type, 'Parquet', await fileWith(256))).toEqual(refusal);
    expect(await loadAs(type, 'Parquet', await fileWith(255))).toEqual({
      stderr: '',
      stored: "[(255,'2026-02-28')]",
    });
  });
});
