import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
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
