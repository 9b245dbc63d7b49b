import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, sseClient, wsClient } from '../support/clients.ts';
import { startCommand } from '../support/command.ts';
import { readMetric, schemaFolder } from '../support/gateway.ts';
import { rawSocket } from '../support/raw-socket.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `
  type Node { id: Int! next: Node @lookup(from: "id", to: "id", sql: "SELECT id FROM one WHERE id IN {id:Array(UInt8)}") }
  type Subscription {
    node: Node! @live(sql: "SELECT id FROM one")
    echo(n: Int! = 0): Int! @live(sql: "SELECT {n:UInt32}")
    many(n: Int!): [Int!]! @live(sql: "SELECT number FROM numbers({n:UInt32})")
    wide(n: Int!): [String!]! @live(sql: "SELECT repeat('x', 100000) FROM numbers({n:UInt32})")
    heavy: String! @live(throttle: "0ms", sql: "SELECT concat(toString(count()), ' ', repeat('x', 1000000)) FROM ticks")
  }`;
const LIMITS = {
  LIVEHOUSE_MAX_CONNECTIONS: '20',
  LIVEHOUSE_MAX_INSTANCES: '50',
  LIVEHOUSE_MAX_RESULT_BYTES: '8mb',
  LIVEHOUSE_CACHE_BYTES: '1kb',
  LIVEHOUSE_INIT_TIMEOUT: '3s',
  LIVEHOUSE_HEARTBEAT: '2m',
  LIVEHOUSE_RATE_LIMIT: 'off',
  LIVEHOUSE_WATCH_INTERVAL: '20ms',
};
const MB = 2 ** 20;

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let folder: ReturnType<typeof schemaFolder>;
let gateway: Awaited<ReturnType<typeof startCommand>>;
const ask = (query: string) => post(gateway.url, query);
const refusalOf = async (query: string) => (await ask(query)).errors?.[0].message;
const metric = (series: string) => readMetric(gateway.url, series);

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql('CREATE TABLE one ENGINE = Memory AS SELECT 1 AS id');
  await clickhouse.sql('CREATE TABLE ticks (n UInt8) ENGINE = Memory');
  folder = schemaFolder(SCHEMA);
  const env = { ...LIMITS, CLICKHOUSE_URL: clickhouse.url, NODE_OPTIONS: '--max-old-space-size=256' };
  gateway = await startCommand(['serve', '--schema', folder.path], { env });
});
afterEach(async () => {
  await expect.poll(() => metric('livehouse_connections')).toBe(0);
  expect((await ask('{ echo(n: 7) }')).data).toEqual({ echo: 7 });
});
afterAll(async () => {
  await gateway.stop();
  await clickhouse.stop();
  folder.remove();
});

describe('promise 7: under a memory cap, each limit lets through what is just below it and refuses what is far above', () => {
  const padded = (bytes: number) => `{ echo } #${'x'.repeat(bytes - 100)}`;

  test('request bytes', async () => {
    expect((await ask(padded(4 * MB))).data).toEqual({ echo: 0 });
    expect((await ask(padded(5 * MB))).response.status).toBe(413);
    let sentBytes = 0;
    const endless = new ReadableStream({
      pull(controller) {
        sentBytes += MB;
        if (sentBytes > 400 * MB) controller.close();
        else controller.enqueue(new Uint8Array(MB).fill(32));
      },
    });
    const options = {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: endless,
      duplex: 'half',
    };
    expect(
      await fetch(gateway.url, options).then(
        ({ status }) => status,
        () => 413,
      ),
    ).toBe(413);
  });

  test('frame bytes', async () => {
    const { subscribe, messages, closed } = await rawSocket(gateway.url);
    subscribe(padded(4 * MB));
    await until(() => messages[0]?.payload.data);
    subscribe(padded(40 * MB), '2');
    expect(await closed).toBe(1009);
  });

  test('depth, also through fragments', async () => {
    const nested = (depth: number) => `{ node ${'{ next '.repeat(depth - 2)} { id ${'}'.repeat(depth)}`;
    expect(JSON.stringify((await ask(nested(20))).data)).toContain('{"id":1}');
    expect(await refusalOf(nested(21))).toMatch(/more than 20 fields deep/);
    expect(await refusalOf(nested(100_000))).toMatch(/nested too deeply|more than 5000 tokens/);
    const chain = Array.from({ length: 30 }, (_, n) => `fragment F${n} on Node { next { ...F${n + 1} } }`);
    expect(await refusalOf(`{ node { ...F0 } } ${chain.join(' ')}`)).toMatch(/more than 20 fields deep/);
  });

  test('aliases', async () => {
    const aliased = (count: number) =>
      `{ ${Array.from({ length: count }, (_, n) => `a${n}: echo`).join(' ')} }`;
    expect(Object.keys((await ask(aliased(100))).data)).toHaveLength(100);
    expect(await refusalOf(aliased(1000))).toMatch(/more than 100 aliases/);
    expect(await refusalOf(`{ ${'a'.repeat(50_000)}: echo }`)).toMatch(/longer than 128/);
    const copies = Array.from({ length: 100 }, (_, n) => `a${n}: many(n: 50000)`);
    expect(await refusalOf(`{ ${copies.join(' ')} }`)).toMatch(/too large together/);
  });

  test('tokens, and what is small but explodes', async () => {
    const spreads = (count: number) => `{ echo ${'...F '.repeat(count)} } fragment F on Query { __typename }`;
    const fragments = Array.from(
      { length: 50 },
      (_, n) => `fragment F${n} on Query { ${'... on Query { '.repeat(18)} echo ${'}'.repeat(19)}`,
    );
    const long = `{ ${fragments.map((_, n) => `...F${n}`).join(' ')} } ${fragments.join(' ')}`;
    expect((await ask(long)).data).toEqual({ echo: 0 });
    expect(await refusalOf(`${'#\n'.repeat(1e6)}{ echo }`)).toMatch(/more than 5000 tokens/);
    expect(await refusalOf(spreads(500_000))).toMatch(/more than 5000 tokens/);
    expect(await refusalOf(`{ ${'echo '.repeat(4000)} }`)).toMatch(/one field more than 100 times/);
    const doubling = Array.from(
      { length: 60 },
      (_, n) => `fragment F${n} on Query { ...F${n + 1} ...F${n + 1} }`,
    );
    expect(await refusalOf(`{ ...F0 } ${doubling.join(' ')}`)).toMatch(/With its fragments spread/);
  });

  test('operations on one socket', async () => {
    const { socket, subscribe, messages } = await rawSocket(gateway.url);
    for (let id = 0; id < 5000; id++) subscribe('subscription { echo }', `${id}`);
    await until(() => messages.length === 5000);
    expect(messages.filter(({ type }) => type === 'next')).toHaveLength(200);
    expect(messages.find(({ type }) => type === 'error').payload[0].extensions.code).toBe('RATE_LIMITED');
    socket.close();
  });

  test('connections, of all transports together', async () => {
    const sockets = await Promise.all(Array.from({ length: 19 }, () => rawSocket(gateway.url)));
    const stream = sseClient(gateway.url);
    expect((await stream.subscribe('subscription { echo }').next()).data).toEqual({ echo: 0 });
    const refused = await Promise.all(
      Array.from({ length: 200 }, async () => (await rawSocket(gateway.url)).closed),
    );
    expect(new Set(refused)).toEqual(new Set([1013]));
    const response = await fetch(`${gateway.url}?query=subscription{echo}`);
    expect([response.status, await response.text()]).toEqual([
      503,
      expect.stringContaining('limit of 20 connections'),
    ]);
    for (const { socket } of sockets) socket.close();
    await stream.close();
  });

  test('instances', async () => {
    await expect.poll(() => metric('livehouse_instances')).toBe(0);
    const clients = Array.from({ length: 5 }, () => wsClient(gateway.url));
    const all = Array.from({ length: 1000 }, (_, n) =>
      clients[n % 5].subscribe(`subscription { echo(n: ${n}) }`),
    );
    await until(() => all.every(({ last }) => last));
    const codes = all.map(({ last }) => last.errors?.[0].extensions.code);
    expect(codes.filter((code) => code === undefined)).toHaveLength(50);
    expect(codes.filter((code) => code === 'UNAVAILABLE')).toHaveLength(950);
    await Promise.all(clients.map((client) => client.close()));
  });

  test('result rows and bytes', async () => {
    expect((await ask('{ many(n: 100000) }')).data.many).toHaveLength(100_000);
    expect((await ask('{ wide(n: 80) }')).data.wide).toHaveLength(80);
    for (const query of ['{ many(n: 100001) }', '{ many(n: 500000000) }', '{ wide(n: 5000) }']) {
      expect((await ask(query)).errors[0].extensions.code).toBe('RESULT_TOO_LARGE');
    }
  });

  test('time to initialise a socket', async () => {
    const [prompt, silent] = [
      await rawSocket(gateway.url),
      await rawSocket(gateway.url, { initialise: false }),
    ];
    expect(await silent.closed).toBe(4408);
    prompt.subscribe('{ echo }');
    await until(() => prompt.messages[0]?.payload.data);
    prompt.socket.close();
  });
});

test('promise 7: a reader that stalls slows no one, is not buffered for, and gets the newest result when it resumes', async () => {
  const countIn = (result) => Number.parseInt(result?.data.heavy, 10);
  const stalled = await rawSocket(gateway.url);
  stalled.subscribe('subscription { heavy }');
  await until(() => stalled.messages.length === 1);
  stalled.socket.pause();
  const stream = await fetch(`${gateway.url}?query=subscription{heavy}`);
  const client = wsClient(gateway.url);
  const keen = client.subscribe('subscription { heavy }');

  const RESULTS = 60;
  for (let count = 1; count <= RESULTS; count++) {
    await clickhouse.sql('INSERT INTO ticks VALUES (1)');
    await keen.until((result) => countIn(result) === count);
    keen.results.length = 0;
  }

  // What comes before the newest is only what the kernel had taken.
  stalled.socket.resume();
  await until(() => countIn(stalled.messages.at(-1).payload) === RESULTS);
  expect(stalled.messages.length).toBeLessThan(RESULTS / 2);
  let streamedBytes = 0;
  let tail = '';
  for await (const text of stream.body.pipeThrough(new TextDecoderStream())) {
    streamedBytes += text.length;
    tail = tail.slice(-20) + text;
    if (tail.includes(`"heavy":"${RESULTS} `)) break;
  }
  expect(streamedBytes).toBeLessThan((RESULTS / 2) * MB);
  stalled.socket.close();
  await client.close();
});
