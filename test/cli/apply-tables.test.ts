import { afterAll, beforeAll, expect, test } from 'vitest';
import { applyTables } from '../../src/cli/apply-tables.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { makeFolder } from '../support/command.ts';

const folder = makeFolder();
let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse();
});
afterAll(async () => {
  await clickhouse.stop();
  folder.remove();
});

function apply(script: string) {
  folder.write('tables.sql', script);
  return applyTables(clickhouse.url, `${folder.path}/tables.sql`, `${folder.path}/applied.jsonl`);
}
const numbersIn = (table: string) => clickhouse.sql(`SELECT arraySort(groupArray(n)) FROM ${table}`);
const seeded = (table: string, engine = 'Log') =>
  `CREATE TABLE ${table} (n UInt8) ENGINE = ${engine};\nINSERT INTO ${table} VALUES (1);\n`;

test('a second run, even of a tidied script, neither fails nor doubles rows', async () => {
  await apply(seeded('twice'));
  expect(await apply(`-- Tidied\n${seeded('twice').replace(' ENGINE', '\n  ENGINE')}`)).toEqual([]);
  expect(await numbersIn('twice')).toBe('[1]');
});

test('added statements run, repeats of earlier ones included', async () => {
  await apply(seeded('grown'));
  const script = `${seeded('grown')} INSERT INTO grown VALUES (1); insert into table default.\`grown\` (n) values (2)`;
  await apply(script);
  await apply(script);
  expect(await numbersIn('grown')).toBe('[1,1,2]');
});

test('an edit to what has run changes no row, and says what to do', async () => {
  await apply(seeded('edited'));
  for (const script of [
    seeded('edited').replace('(1)', '(1), (2)'),
    seeded('edited').replace('UInt8', 'Int64'),
  ]) {
    expect(await apply(script)).toEqual([
      expect.stringMatching(/tables.sql:1: default.edited is left as it is.*OR REPLACE/s),
    ]);
  }
  expect(await numbersIn('edited')).toBe('[1]');
});

test.each([
  ['replaced', (script: string) => script.replace('CREATE', 'CREATE OR REPLACE')],
  ['dropped', (script: string) => `DROP TABLE IF EXISTS dropped; ${script}`],
])('a table that is %s starts over on an edit, and only then', async (table, startOver) => {
  await apply(startOver(seeded(table)));
  await clickhouse.sql(`INSERT INTO ${table} VALUES (9)`);
  await apply(startOver(seeded(table)));
  expect(await numbersIn(table)).toBe('[1,9]');
  await apply(startOver(seeded(table).replace('(1)', '(2)')));
  expect(await numbersIn(table)).toBe('[2]');
});

test('a table that was dropped by hand, or emptied by a restart, gets its rows again', async () => {
  const script = seeded('gone') + seeded('volatile', 'Memory') + seeded('cleared');
  await apply(script);
  await clickhouse.sql('DROP TABLE gone');
  await clickhouse.sql('TRUNCATE TABLE cleared');
  await clickhouse.restart();
  await apply(script);
  await apply(script);
  expect(await Promise.all(['gone', 'volatile', 'cleared'].map(numbersIn))).toEqual(['[1]', '[1]', '[]']);
});

test('a failure names its line, and the mended script carries on from there', async () => {
  await expect(apply(`${seeded('mended')}\nINSERT INTO mended (m) VALUES (2)`)).rejects.toThrow(
    /tables.sql:4: .*No such column m/,
  );
  await apply(`${seeded('mended')}\nINSERT INTO mended (n) VALUES (2)`);
  expect(await numbersIn('mended')).toBe('[1,2]');
});

test('USE lasts through every run, and a name can serve in two databases', async () => {
  const script = `${seeded('twin')} CREATE DATABASE other; USE other; ${seeded('twin')}`;
  await apply(script);
  await apply(`${script} INSERT INTO twin VALUES (2)`);
  expect([await numbersIn('twin'), await numbersIn('other.twin')]).toEqual(['[1]', '[1,2]']);
});

test('reads a script as Windows saves it, with semicolons in comments and strings', async () => {
  await apply(
    `\uFEFF/* one; */ create table "订单" (s String) engine Log;; -- two;\r\ninsert into "订单" values ('a;b');\r\n-- end`,
  );
  expect(await clickhouse.sql('SELECT s FROM "订单"')).toBe('a;b');
});

test('takes a dump with one INSERT a row', async () => {
  const script = `CREATE TABLE dump (n UInt16) ENGINE = Memory; ${'INSERT INTO dump VALUES (1);'.repeat(300)}`;
  await apply(script);
  await apply(script);
  expect(await clickhouse.sql('SELECT count() FROM dump')).toBe('300');
});

test('refuses inline CSV, whose text could be read as SQL', async () => {
  await expect(apply(`${seeded('csv')}INSERT INTO csv FORMAT CSV\n2`)).rejects.toThrow(/:3: .* rows in CSV/);
});
