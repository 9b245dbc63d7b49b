import { exec } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { promisify } from 'node:util';
import type { TypedDocumentNode } from '@graphql-typed-document-node/core';
import { print } from 'graphql';
import { type Client, createClient } from 'graphql-ws';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { AddOrdersDocument, BigOrdersDocument, TotalDocument } from '../generated/demo.ts';
import { makeFolder, startCommand } from '../support/command.ts';
import { freePort } from '../support/wait.ts';

const folder = makeFolder({ 'tmp/.keep': '' });
let env: Record<string, string>;
let demo: Awaited<ReturnType<typeof startCommand>>;
let client: Client;

beforeAll(async () => {
  // Nothing listens there, so whatever used CLICKHOUSE_URL would fail.
  env = { CLICKHOUSE_URL: `http://127.0.0.1:${await freePort()}`, TMPDIR: `${folder.path}/tmp` };
  demo = await startCommand(['demo', '--drain', '0s'], { cwd: folder.path, env });
  client = createClient({ url: demo.url.replace('http', 'ws') });
});
afterAll(async () => {
  await demo.stop();
  folder.remove();
});

/** The first result that passes the test. */
async function first<Data, Variables extends Record<string, unknown>>(
  document: TypedDocumentNode<Data, Variables>,
  variables: Variables,
  passes: (data: Data) => unknown = () => true,
): Promise<Data> {
  for await (const { data, errors } of client.iterate<Data>({ query: print(document), variables })) {
    expect(errors).toBeUndefined();
    if (data && passes(data)) return data;
  }
  throw new Error('The operation ended first.');
}

test('the total rises by itself, and the regions add up to it', async () => {
  const { saleUpdates: before } = await first(TotalDocument, {});
  const { saleUpdates: after } = await first(
    TotalDocument,
    {},
    ({ saleUpdates }) => saleUpdates.version > before.version,
  );
  expect(before.data.total.orders).toBeGreaterThan(0);
  expect(after.data.total.orders).toBeGreaterThan(before.data.total.orders);
  expect(after.data.regions.reduce((sum, { orders }) => sum + orders, 0)).toBe(after.data.total.orders);
});

test("the banner's command, pasted into a shell, adds a sale that subscribers get", async () => {
  const [, pasted = ''] = await demo.prints(/Add a sale +(.*)/);
  const sold = first(BigOrdersDocument, { min: '250000' }, ({ bigOrders }) => bigOrders.length);
  await promisify(exec)(pasted, { cwd: folder.path, env: { ...process.env, ...env } });
  expect((await sold).bigOrders).toEqual([
    {
      region: 'Oceania',
      amount: expect.stringMatching(/^250000(\.00)?$/),
      product: { name: 'Pocket projector' },
    },
  ]);
});

test('takes orders through its mutation', async () => {
  const rows = [{ region: 'Asia', productId: 1, amount: '12.50' }];
  expect(await first(AddOrdersDocument, { rows })).toEqual({ addOrders: 1 });
});

test('keeps its secrets in a private file, and Ctrl-C leaves neither that nor any data', async () => {
  expect(statSync(`${folder.path}/.livehouse/running/${demo.pid}`).mode & 0o077).toBe(0);
  expect(demo.output()).not.toMatch(/livehouse:\w+@/);
  const dataFolders = () => readdirSync(`${folder.path}/tmp`).filter((name) => name.startsWith('livehouse-'));
  expect(dataFolders()).toHaveLength(1);

  await client.dispose();
  expect(await demo.stop('SIGINT')).toMatchObject({ code: 0, stderr: '' });
  expect([...dataFolders(), ...readdirSync(`${folder.path}/.livehouse/running`)]).toEqual([]);
});
