import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { readHolds, writeHolds } from '../src/changes/holds-file.ts';
import { applyTables } from '../src/cli/apply-tables.ts';
import { startClickHouse } from './support/clickhouse.ts';
import { makeFolder } from './support/command.ts';

// These texts are what users have on disk. Add to them, and never change them.

test('version 1 of the file of holds is read and written', () => {
  const stored = '{"version":1,"holds":[{"table":"orders","setAtMs":1,"untilMs":2,"keptUntilMs":3}]}';
  const folder = makeFolder({ 'old.json': stored });
  onTestFinished(folder.remove);
  const holds = readHolds(`${folder.path}/old.json`);
  expect(holds).toEqual([{ table: 'orders', setAtMs: 1, untilMs: 2, keptUntilMs: 3 }]);
  writeHolds(`${folder.path}/new.json`, holds);
  expect(readFileSync(`${folder.path}/new.json`, 'utf8')).toBe(stored);
});

test('version 1 of the log of applied statements keeps them from running again', async () => {
  const folder = makeFolder({
    'tables.sql':
      'CREATE TABLE t (n UInt8) ENGINE = Log; INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);',
    'applied.jsonl': [
      '{"subject":"`default`.`t`","index":0,"spelling":"CREATE TABLE t ( n UInt8 ) ENGINE = Log"}\n',
      '{"subject":"`default`.`t`","index":1,"spelling":"INSERT INTO t VALUES ( 1 )"}\n',
    ].join(''),
  });
  const clickhouse = await startClickHouse();
  onTestFinished(() => clickhouse.stop().then(folder.remove));
  await clickhouse.sql('CREATE TABLE t ENGINE = Log AS SELECT 1 AS n');
  expect(
    await applyTables(clickhouse.url, `${folder.path}/tables.sql`, `${folder.path}/applied.jsonl`),
  ).toEqual([]);
  expect(await clickhouse.sql('SELECT n FROM t ORDER BY n')).toBe('1\n2');
});
