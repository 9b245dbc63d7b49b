import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { generate } from '@graphql-codegen/cli';
import { preset } from '@graphql-codegen/client-preset';
import { createClient } from 'graphql-sse';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post, TRANSPORTS, wsClient } from '../support/clients.ts';
import { makeFolder, runCommand } from '../support/command.ts';
import { schemaFolder, startGateway } from '../support/gateway.ts';
import { rawSocket } from '../support/raw-socket.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `type Row { n: Int!  name: String! }
  type Subscription { row(n: Int!): Row! @live(sql: "SELECT {n:Int32} AS n, '店' AS name") }`;
const WATCH = `subscription Watch($n: Int!) {
  # Code Generator sorts these, and drops this line.
  row(n: $n) { name ...Number }
}
fragment Number on Row { n }`;
const ASK = 'query Ask { row(n: 1) { n } }';
const ROW = { row: { name: '店', n: 7 } };

const project = makeFolder({ 'watch.graphql': WATCH, 'ask.graphql': ASK });
const file = join(project.path, 'generated/persisted-documents.json');
let clickhouse: TestClickHouse;
let gateway: Awaited<ReturnType<typeof startGateway>>;
let hashes: { watch: string; ask: string };
const start = (operations: string) => startGateway(SCHEMA, { clickhouseUrl: clickhouse.url, operations });

beforeAll(async () => {
  clickhouse = await startClickHouse();
  const folder = schemaFolder(SCHEMA);
  const { stdout: schema } = await runCommand(['schema', '--schema', folder.path]).finally(folder.remove);
  const output = { preset, presetConfig: { persistedDocuments: { hashAlgorithm: 'sha256' } } };
  const documents = join(project.path, '*.graphql');
  await generate({
    schema,
    documents,
    silent: true,
    generates: { [join(project.path, 'generated/')]: output },
  });
  const entries = Object.entries<string>(JSON.parse(readFileSync(file, 'utf8')));
  const hashOf = (name: string) => entries.find(([, text]) => text.includes(name))[0].replace('sha256:', '');
  hashes = { watch: hashOf('Watch'), ask: hashOf('Ask') };
  gateway = await start(file);
});
afterAll(async () => {
  await gateway.close();
  await clickhouse.stop();
  project.remove();
});

test.each(Object.entries(TRANSPORTS))(
  'over %s, a known text is served as it was written, and no other',
  async (_, connect) => {
    const client = connect(gateway.url);
    onTestFinished(client.close);
    expect(JSON.stringify((await client.subscribe(WATCH, { n: 7 }).next()).data)).toBe(JSON.stringify(ROW));
    for (const other of [
      WATCH.replace('name', 'name n'),
      WATCH.replace('name', 'nmae'),
      '{ __schema { types { name } } }',
    ]) {
      expect((await client.subscribe(other, { n: 7 }).next()).errors).toEqual([
        { message: 'This operation is not among the known ones.', extensions: { code: 'FORBIDDEN' } },
      ]);
    }
  },
);

test.each([
  ['sha256Hash', (hash) => ({ extensions: { persistedQuery: { version: 1, sha256Hash: hash } } })],
  ['documentId', (hash) => ({ documentId: hash })],
  ['documentId with its algorithm', (hash) => ({ documentId: `sha256:${hash}` })],
])('a hash as %s does without a text, and shares its execution', async (_, naming) => {
  const payload = { ...naming(hashes.watch), variables: { n: 7 } };
  const { send, messages } = await rawSocket(gateway.url);
  send({ type: 'subscribe', id: '1', payload });
  send({ type: 'subscribe', id: '2', payload: naming('0'.repeat(64)) });
  const answerTo = (wanted: string) => until(() => messages.find(({ id }) => id === wanted)?.payload);
  expect((await answerTo('1')).data).toEqual(ROW);
  expect((await answerTo('2'))[0].extensions.code).toBe('FORBIDDEN');
  for await (const { data } of createClient({ url: gateway.url }).iterate(payload)) {
    expect(data).toEqual(ROW);
    break;
  }

  const ask = (hash: string) =>
    fetch(gateway.url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(naming(hash)),
    });
  expect((await (await ask(hashes.ask)).json()).data).toEqual({ row: { n: 1 } });
  expect((await ask('constructor')).status).toBe(403);
  const search = Object.entries(naming(hashes.ask)).map(([name, value]) => [
    name,
    typeof value === 'string' ? value : JSON.stringify(value),
  ]);
  expect((await (await fetch(`${gateway.url}?${new URLSearchParams(search)}`)).json()).data).toEqual({
    row: { n: 1 },
  });
  expect(gateway.logs.filter(({ level }) => level > 30)).toEqual([]);
});

test('a known hash does not vouch for another text', async () => {
  const body = JSON.stringify({ documentId: hashes.ask, query: '{ row(n: 2) { name } }' });
  const response = await fetch(gateway.url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body,
  });
  expect(response.status).toBe(403);
});

test('a reload reads the file again, and ends the subscriptions that it no longer lists', async () => {
  project.write('own.json', `\ufeff${JSON.stringify({ a: WATCH, old: '{ gone }' })}\r\n`);
  const own = await start(join(project.path, 'own.json'));
  const client = wsClient(own.url);
  onTestFinished(() => client.close().then(own.close));
  expect(own.logs).toContainEqual(
    expect.objectContaining({ hash: 'old', cause: expect.stringContaining('"gone"') }),
  );
  const watch = client.subscribe(WATCH, { n: 7 });
  await watch.next();
  project.write('own.json', JSON.stringify({ b: ASK }));
  await own.reload();
  expect((await watch.next()).errors[0].extensions.code).toBe('FORBIDDEN');
  expect((await post(own.url, ASK)).data).toEqual({ row: { n: 1 } });
});

test.each([
  [undefined, /cannot be read.*ENOENT/],
  ['{"a": "{ a }",}', /is not JSON/],
  ['{}', /lists no operations/],
  ['{"operations": [{"id": "a"}]}', /lists no operations. Expected/],
  ['{"a": "{ row("}', /bad operation under "a": Syntax Error/],
])('the file %s stops the start, with its cause', async (content, cause) => {
  if (content) project.write('bad.json', content);
  await expect(start(join(project.path, content ? 'bad.json' : 'none.json'))).rejects.toThrow(cause);
});
