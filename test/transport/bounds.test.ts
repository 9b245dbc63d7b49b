import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { getIntrospectionQuery } from 'graphql';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { startCommand } from '../support/command.ts';
import { JWT_SECRET, readMetric, schemaFolder, signToken } from '../support/gateway.ts';
import { rawSocket } from '../support/raw-socket.ts';
import { until } from '../support/wait.ts';

const MB = 2 ** 20;
const OPEN = '@access(public: true)';
const times = <T>(length: number, make: (n: number) => T) => Array.from({ length }, (_, n) => make(n));

const SCHEMA = `
  type Row @key(fields: "id") {
    id: Int! ${OPEN}
    same(salt: String! = ""): Int ${OPEN}
      @lookup(from: "id", to: "id", sql: "SELECT id, length({salt:String}) FROM t WHERE id IN {id:Array(UInt32)}")
  }
  type Text { text: String! }
  type Linked { ${times(100, (n) => `link${n}: Linked`).join(' ')} }
  input NewRow { id: Int }
  type Subscription {
    echo(n: Int! = 0): Int! ${OPEN} @live(sql: "SELECT {n:UInt32}")
    count(words: [String!]!): Int! ${OPEN} @live(sql: "SELECT length({words:Array(String)})")
    rows: [Row!]! ${OPEN} @live(sql: "SELECT toUInt32(number) AS id FROM numbers(100000)")
    slow: [Row!]! ${OPEN} @live(sql: "SELECT toUInt32(number + (SELECT sleep(1))) AS id FROM numbers(100000)")
    late(seconds: Int! = 0): Int! ${OPEN} @live(sql: "SELECT sum(sleep({seconds:UInt8})) FROM numbers(3) SETTINGS max_block_size = 1")
    big(mb: Int! = 10): [Text!]! ${OPEN} @live(sql: "SELECT repeat('x', 10000) AS text FROM numbers({mb:UInt32} * 100)")
  }
  type Mutation { add(rows: [NewRow!]!): Int! ${OPEN} @insert(table: "t") }`;

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let folder: ReturnType<typeof schemaFolder>;
let gateway: Awaited<ReturnType<typeof startCommand>>;
/** Confirms each callback subscription, and then takes no message. */
const router = createServer((incoming, response) => {
  if (Number(incoming.headers['content-length']) < 1000) response.writeHead(204).end();
});
let callbackUrl: string;
let health: Promise<Set<string>>;
let isOver = false;
let reports = 0;

/** Loaded into the command, which then says on a signal how much it holds, in the heap and in buffers. */
const REPORTER = `let reports = 0;
  process.on('SIGUSR2', () => {
    gc();
    const { heapUsed, external } = process.memoryUsage();
    console.log(['held', ++reports, heapUsed + external].join(' '));
  });`;

async function heldBytes() {
  process.kill(gateway.pid, 'SIGUSR2');
  return Number((await gateway.prints(new RegExp(`held ${++reports} (\\d+)\\n`)))[1]);
}

/** One request from another address than the one that misbehaves. */
async function fromElsewhere(path: string) {
  const sent = request(new URL(path, gateway.url), { localAddress: '127.0.0.2', agent: false });
  const [response] = await once(sent.end(), 'response');
  return JSON.parse(await text(response));
}

async function expectOthersServed() {
  expect(await fromElsewhere('/graphql?query={echo}')).toMatchObject({ data: { echo: 0 } });
  expect(
    (await post(gateway.url, '{ echo }', {}, { token: await signToken({ sub: 'other' }) })).data,
  ).toEqual({ echo: 0 });
}

const chargedBytes = () => readMetric(gateway.url, 'livehouse_client_bytes');
const subscribersOf = (view: string) => readMetric(gateway.url, `livehouse_subscribers{view="${view}"`);
const codeOf = (result) => (result.errors ?? result.payload?.errors ?? result.payload)?.[0]?.extensions.code;
const refusalOf = async (query: string, variables?: object) =>
  codeOf(await post(gateway.url, query, variables));

async function webSocket(options?: object) {
  const client = await rawSocket(gateway.url, options);
  onTestFinished(() => client.socket.terminate());
  return client;
}

/** A TCP connection that sends this and reads nothing until it is resumed. */
function sendRaw(bytes: string | Buffer) {
  const socket = connect(Number(new URL(gateway.url).port), '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  socket.write(bytes);
  return socket;
}

const get = (query: string, accept = 'application/json') =>
  `GET /graphql?query=${encodeURIComponent(query)} HTTP/1.1\r\nHost: localhost\r\nAccept: ${accept}\r\n\r\n`;
const postJson = (body: string) =>
  fetch(gateway.url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', accept: '*/*' },
    body,
  });

/** JSON that takes twenty times its length in the heap. */
const emptyObjects = (bytes: number) => `[${'{},'.repeat(Math.floor(bytes / 3) - 100)}{}]`;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql('CREATE TABLE t (id UInt32 DEFAULT 0) ENGINE = Memory');
  await once(router.listen(0, '127.0.0.1'), 'listening');
  callbackUrl = `http://127.0.0.1:${router.address().port}/`;
  folder = schemaFolder(SCHEMA);
  const env = {
    CLICKHOUSE_URL: clickhouse.url,
    LIVEHOUSE_JWT_SECRET: JWT_SECRET,
    LIVEHOUSE_CALLBACK_URLS: callbackUrl,
    NODE_OPTIONS: `--max-old-space-size=1024 --expose-gc --import=data:text/javascript,${encodeURIComponent(REPORTER)}`,
  };
  gateway = await startCommand(['serve', '--schema', folder.path], { env });
  health = (async () => {
    const statuses = new Set<string>();
    for (; !isOver; await sleep(100)) statuses.add((await fromElsewhere('/health').catch(() => ({}))).status);
    return statuses;
  })();
});
afterEach(expectOthersServed);
afterAll(async () => {
  isOver = true;
  const statuses = await health;
  const output = gateway.output();
  router.close().closeAllConnections();
  await gateway.stop();
  await clickhouse.stop();
  folder.remove();
  expect(statuses).toEqual(new Set(['ok']));
  expect(output).not.toContain('unexpected error');
});

/** Each test starts once everything that the last one held has been given back. */
function bounded(name: string, run: () => Promise<void>) {
  test(name, { timeout: 120_000 }, async () => {
    await until(async () => (await chargedBytes()) === 0);
    await run();
  });
}

describe('promise 7: with a heap of 1 GB, no request ends the gateway', () => {
  bounded('a large connection_init is refused unread, and small ones add up to a refusal', async () => {
    const large = await Promise.all(times(15, () => webSocket({ initialise: false })));
    for (const { socket } of large)
      socket.send(`{"type":"connection_init","payload":{"x":${emptyObjects(4 * MB)}}}`);
    expect(await Promise.all(large.map(({ closed }) => closed))).toEqual(times(15, () => 1009));
    const init = `{"type":"connection_init","payload":{"x":${emptyObjects(30_000)}}}`;
    const outcome = await until(async () => {
      const sockets = await Promise.all(times(50, () => webSocket({ initialise: false })));
      const outcomes = sockets.map(({ socket }) => {
        socket.send(init);
        return Promise.race([once(socket, 'message').then(() => ''), once(socket, 'close')]);
      });
      return (await Promise.all(outcomes)).find(Boolean);
    });
    expect(String(outcome)).toMatch(/^1013,RATE_LIMITED/);
    await expectOthersServed();
  });

  bounded('a subscription keeps neither unused variables nor extensions, on any transport', async () => {
    const junk = emptyObjects(4 * MB);
    const body = (n: number) =>
      `{"query":"subscription { echo }","${n % 2 ? 'variables' : 'extensions'}":{"x":${junk}}}`;
    const { socket, messages } = await webSocket();
    for (const n of times(14, Number)) {
      socket.send(`{"type":"subscribe","id":"${n}","payload":${body(n)}}`);
      await until(() => messages.length > n);
    }
    expect(messages.map(({ payload }) => payload.data)).toEqual(times(14, () => ({ echo: 0 })));
    for (const n of times(2, Number)) {
      const response = await postJson(body(n));
      onTestFinished(() => response.body.cancel());
      expect(response.headers.get('content-type')).toContain('event-stream');
    }
    expect(await chargedBytes()).toBeLessThan(MB);
  });

  bounded('a subscription keeps nothing of its body', async () => {
    const junk = 'x'.repeat(4 * MB - 200);
    const before = await heldBytes();
    for (const n of times(10, String)) {
      for (const [type, body] of [
        ['json', JSON.stringify({ query: `subscription j${n} { echo }`, extensions: { junk } })],
        ['x-www-form-urlencoded', `query=subscription,f${n}{echo}&junk=${junk}`],
      ]) {
        const response = await fetch(gateway.url, {
          method: 'POST',
          headers: { 'content-type': `application/${type}` },
          body,
        });
        onTestFinished(() => response.body.cancel());
      }
    }
    await until(async () => (await subscribersOf('echo')) === 20);
    await until(async () => (await heldBytes()) - before < 20 * MB);
  });

  bounded('a query that waits keeps nothing of its body', async () => {
    const query = 'query ($seconds: Int!) { late(seconds: $seconds) }';
    await post(gateway.url, query, { seconds: 0 });
    const before = await heldBytes();
    const body = JSON.stringify({ query, variables: { seconds: 2 } }).padEnd(4 * MB);
    const answers = times(10, () => postJson(body));
    const areWaiting = async () => (await subscribersOf('late')) === 10;
    await until(areWaiting);
    await until(async () => (await heldBytes()) - before < 20 * MB && areWaiting());
    await Promise.all(answers);
  });

  bounded(
    'documents add up to a refusal, and a client that is over its budget can end operations',
    async () => {
      const { subscribe, send, messages } = await webSocket();
      for (const n of times(20, Number))
        subscribe(`subscription { echo } #${n}${'x'.repeat(4 * MB - 200)}`, `${n}`);
      await until(() => messages.length === 20);
      expect(new Set(messages.map(codeOf))).toEqual(new Set([undefined, 'RATE_LIMITED']));
      await expectOthersServed();
      for (const n of times(20, String)) send({ type: 'complete', id: n });
      await until(async () => (await chargedBytes()) < MB);
    },
  );

  bounded('many small documents, each different, add up to a refusal', async () => {
    const fields = times(90, () => `${'... { '.repeat(5)} text ${'} '.repeat(5)}`).join(' ');
    const { subscribe, messages } = await webSocket();
    for (const n of times(200, String)) subscribe(`subscription s${n} { big(mb: 0) { ${fields} } }`, n);
    await until(() => messages.length === 200);
    expect(new Set(messages.map(codeOf))).toEqual(new Set([undefined, 'RATE_LIMITED']));
  });

  bounded('bodies and frames that never end are counted', async () => {
    const head = `POST /graphql HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ${4 * MB}\r\n\r\n`;
    const most = Buffer.alloc(4 * MB - 1, ' ');
    const sockets = await Promise.all(times(40, () => webSocket()));
    for (const { socket } of sockets) socket.send(most, { fin: false, binary: false });
    expect(await Promise.race(sockets.map(({ closed }) => closed))).toBe(1013);
    const posts = times(40, () => sendRaw(Buffer.concat([Buffer.from(head), most])));
    const [answer] = await Promise.any(posts.map((socket) => once(socket, 'data')));
    expect(String(answer)).toMatch(/^HTTP\/1.1 429/);
    expect(await fromElsewhere('/graphql?query={echo}')).toMatchObject({ data: { echo: 0 } });
    for (const socket of posts) socket.destroy();
    for (const { socket } of sockets) socket.terminate();
    await until(async () => (await chargedBytes()) === 0);
  });

  bounded('an id, a ping and headers cannot carry much, and claims are counted', async () => {
    const pinging = await webSocket();
    pinging.send({ type: 'ping', payload: { x: 1 } });
    pinging.send({ type: 'ping', payload: { x: 'x'.repeat(3 * MB) } });
    await expect
      .poll(() => pinging.messages)
      .toEqual([{ type: 'pong', payload: { x: 1 } }, { type: 'pong' }]);
    pinging.subscribe('subscription { echo }', 'x'.repeat(3 * MB));
    expect(await pinging.closed).toBe(4400);
    expect((await fetch(gateway.url, { headers: { cookie: 'x'.repeat(20_000) } })).status).toBe(431);
    const token = await signToken({ x: JSON.parse(emptyObjects(10_000)) });
    await webSocket({ headers: { authorization: token } });
    expect(await chargedBytes()).toBeGreaterThan(200_000);
  });

  bounded('an error quotes little of its input', async () => {
    const row = Object.fromEntries(times(100_000, (n) => [`unknown${n}`, 1]));
    const long = 'x'.repeat(3 * MB);
    for (const body of [
      { query: 'mutation ($rows: [NewRow!]!) { add(rows: $rows) }', variables: { rows: [row] } },
      { query: 'mutation ($rows: [NewRow!]!) { add(rows: $rows) }', variables: { rows: [{ [long]: 1 }] } },
      { query: `{ echo(n: "${long}") }` },
      { query: `{ echo "${long}" }` },
      { query: `{ echo(${long}: 1) }` },
      { query: '{ echo }', [long]: 1 },
      { query: `${'\n'.repeat(MB)}{ unknown }` },
    ]) {
      const answer = await (await postJson(JSON.stringify(body))).text();
      expect(answer.length).toBeLessThan(20_000);
      expect(codeOf(JSON.parse(answer))).toMatch(/^(BAD_USER_INPUT|BAD_REQUEST|GRAPHQL_\w+_FAILED)$/);
    }
  });

  bounded('a value cannot be multiplied by using it many times, or by being all brackets', async () => {
    const word = 'x'.repeat(3 * MB);
    expect(
      await refusalOf(`query ($w: String!) { count(words: [${'$w '.repeat(2000)}]) }`, { w: word }),
    ).toBe('BAD_USER_INPUT');
    const spreads = times(100, (n) => `a${n}: rows { ...F }`).join(' ');
    expect(await refusalOf(`{ ${spreads} } fragment F on Row { same(salt: "${word}") }`)).toBe(
      'BAD_USER_INPUT',
    );
    const rows = `{"query":"mutation ($rows: [NewRow!]!) { add(rows: $rows) }","variables":{"rows":${emptyObjects(4 * MB)}}}`;
    expect(codeOf(await (await postJson(rows)).json())).toBe('BAD_USER_INPUT');
  });
});

describe('promise 7: with a heap of 1 GB, no answer ends the gateway', () => {
  const aliases = (field: string, length: number, count = 100) =>
    times(count, (n) => `${`a${n}`.padEnd(length, '_')}: ${field}`).join(' ');

  bounded('answers are made only as a WebSocket takes them', async () => {
    const { socket, subscribe, send, messages } = await webSocket();
    socket.pause();
    for (const n of times(200, String)) subscribe(`query q${n} { big { text } }`, n);
    await until(async () => (await readMetric(gateway.url, 'livehouse_refreshes_total{view="big"')) > 0);
    await until(async () => (await chargedBytes()) > 15 * MB);
    await expectOthersServed();
    for (const n of times(198, (n) => `${n + 2}`)) send({ type: 'complete', id: n });
    await until(async () => (await subscribersOf('big')) <= 2);
    socket.resume();
    await until(() => messages.filter(({ type, id }) => type === 'complete' && id < 2).length === 2);
    expect(messages.filter(({ type }) => type === 'next').length).toBeLessThan(5);
  });

  bounded('a client that sends without reading is no longer read', async () => {
    const { socket, subscribe, send } = await webSocket();
    socket.pause();
    subscribe('{ big { text } }');
    await until(async () => (await chargedBytes()) > 15 * MB);
    const payload = { x: 'x'.repeat(900) };
    for (const _ of times(50_000, Number)) send({ type: 'ping', payload });
    await expectOthersServed();
    expect(await chargedBytes()).toBeLessThan(100 * MB);
    expect(socket.bufferedAmount).toBeGreaterThan(0);
  });

  for (const [transport, query, accept] of [
    ['plain HTTP', 'query Q { big { text } }'],
    ['plain HTTP, executed for each', 'query Q { big { text } __typename }'],
    ['SSE', 'subscription Q { big { text } }', 'text/event-stream'],
    ['multipart', 'subscription Q { big { text } }', 'multipart/mixed;subscriptionSpec=1.0'],
  ]) {
    bounded(`unread answers over ${transport} add up to a refusal`, async () => {
      const starts = times(20, () => '');
      for (const n of starts.keys()) {
        const socket = sendRaw(get(query.replace('Q', `q${n}`), accept)).on('data', (chunk) => {
          starts[n] += chunk;
          if (starts[n].length > 2000) socket.pause();
        });
      }
      await until(() => starts.every((start) => /xxx|RATE_LIMITED/.test(start)));
      expect(starts.filter((start) => start.includes('xxx')).length).toSatisfy(
        (count) => count > 0 && count < 10,
      );
      await expectOthersServed();
    });
  }

  bounded('unread answers over WebSockets add up to a refusal', async () => {
    const sockets = await Promise.all(times(20, () => webSocket()));
    for (const [n, { socket, subscribe }] of sockets.entries()) {
      socket.pause();
      subscribe(`subscription s${n} { big { text } }`);
    }
    await until(async () => (await chargedBytes()) > 100 * MB && (await subscribersOf('big')) < 10);
    await expectOthersServed();
    expect(await refusalOf('{ big { text } }')).toBe('RATE_LIMITED');
  });

  bounded('callbacks that are not taken add up to a refusal', async () => {
    onTestFinished(() => router.closeAllConnections());
    for (const n of times(20, String)) {
      const subscription = { callbackUrl, subscriptionId: n, verifier: '' };
      await postJson(
        JSON.stringify({ query: `subscription s${n} { big { text } }`, extensions: { subscription } }),
      );
    }
    await until(async () => (await chargedBytes()) > 100 * MB && (await subscribersOf('big')) < 10);
    await expectOthersServed();
    expect(await refusalOf('{ big { text } }')).toBe('RATE_LIMITED');
  });

  bounded(
    'pipelined requests are answered in order, one at a time, and too many close the connection',
    async () => {
      const few = sendRaw(times(20, (n) => get(`{ n${n}: echo }`)).join(''));
      let answers = '';
      few.on('data', (chunk) => {
        answers += chunk;
      });
      await expect.poll(() => answers.match(/(?<="n)\d+/g)).toEqual(times(20, String));
      sendRaw(times(60, (n) => get(`query q${n} { big { text } }`)).join(''));
      await until(async () => (await chargedBytes()) > 15 * MB);
      await expectOthersServed();
      expect(await refusalOf('{ echo }')).toBeUndefined();
      const flood = sendRaw(get('subscription { echo }', 'text/event-stream').repeat(5000));
      await new Promise((resolve) => flood.resume().on('close', resolve));
    },
  );

  bounded('aliases cannot multiply a result, compiled or executed', async () => {
    const { subscribe, messages } = await webSocket();
    for (const [id, selection] of [
      `rows { ${aliases('id', 128)} }`,
      `rows { ${aliases('id', 1)} }`,
      `rows { ${aliases('__typename', 128)} }`,
      `big { ${aliases('text', 1)} }`,
    ].entries()) {
      expect(await refusalOf(`{ ${selection} }`)).toBe('RESULT_TOO_LARGE');
      expect(await refusalOf(`{ ${selection} echo }`)).toBe('RESULT_TOO_LARGE');
      subscribe(`subscription { ${selection} }`, `${id}`);
      expect(await until(() => messages[id])).toMatchObject({
        type: 'error',
        payload: [{ extensions: { code: 'RESULT_TOO_LARGE' } }],
      });
    }
    expect((await post(gateway.url, `{ rows { ${aliases('id', 1, 5)} } echo }`)).data.rows).toHaveLength(
      100_000,
    );
  });

  bounded("one client's costly messages do not keep the others waiting", async () => {
    const costly = await webSocket();
    for (const n of times(100, String))
      costly.subscribe(`subscription s${n} { slow { ${aliases('id', 128, 3)} } }`, n);
    await until(() => costly.messages.length > 0);
    const other = await webSocket({ localAddress: '127.0.0.2' });
    other.subscribe('subscription { echo }');
    await until(() => other.messages[0]?.payload.data);
    expect(costly.messages.length).toBeLessThan(90);
  });

  bounded('introspection cannot be multiplied either', async () => {
    const names = aliases('name', 128, 97);
    const nested = `{ a: __schema { b: types { fields { type { fields { ${names} } } } } } }`;
    expect(await refusalOf(nested)).toBe('RESULT_TOO_LARGE');
    expect((await post(gateway.url, getIntrospectionQuery())).data.__schema.types.length).toBeGreaterThan(10);
  });

  bounded('representations cannot multiply fields or errors', async () => {
    const entities = (count: number, selection: string, __typename = 'Row', sameId?: null) =>
      post(
        gateway.url,
        `query ($r: [_Any!]!) { _entities(representations: $r) { ... on Row { ${selection} } } }`,
        {
          r: times(count, (id) => ({ __typename, id: sameId === null ? null : id })),
        },
      );
    expect((await entities(5000, 'id same')).data._entities).toHaveLength(5000);
    expect(codeOf(await entities(100_000, aliases('same', 1)))).toBe('RESULT_TOO_LARGE');
    expect(codeOf(await entities(3000, aliases('same', 1)))).toBe('RESULT_TOO_LARGE');
    expect((await entities(100_000, 'id', 'Text')).errors).toMatchObject([
      { extensions: { code: 'BAD_USER_INPUT' } },
    ]);
    const failing = await entities(2000, 'id', 'Row', null);
    expect(failing).toMatchObject({ errors: [{}], data: null });
  });
});

describe('promise 7: many clients together', () => {
  bounded('are refused before their pending lookups fill the heap', async () => {
    const query =
      'query ($r: [_Any!]!) { _entities(representations: $r) { ... on Row { a: same b: same c: same } } }';
    const r = times(12_000, (id) => ({ __typename: 'Row', id }));
    const tokens = await Promise.all(times(8, (n) => signToken({ sub: `${n}` })));
    clickhouse.freeze();
    onTestFinished(clickhouse.thaw);
    const answers = tokens.map((token) => post(gateway.url, query, { r }, { token }));
    expect(codeOf(await Promise.race(answers))).toBe('UNAVAILABLE');
    clickhouse.thaw();
    await Promise.all(answers);
  });
});

describe('a crowd behind one address', () => {
  bounded('is charged once for a message that it shares', async () => {
    const written = () => readMetric(gateway.url, 'livehouse_messages_total');
    const before = await written();
    for (const { socket, subscribe } of await Promise.all(times(30, () => webSocket()))) {
      socket.pause();
      subscribe('subscription { big { text } }');
    }
    await until(async () => (await written()) === before + 30);
    expect(await refusalOf('{ echo }')).toBeUndefined();
    expect(await subscribersOf('big')).toBe(30);
  });

  for (const transport of ['WebSocket', 'SSE']) {
    bounded(`of 15,000 fits one client's share of a 4 GB heap, over ${transport}`, async () => {
      const query = 'subscription { echo }';
      if (transport === 'SSE') times(100, () => sendRaw(get(query, 'text/event-stream')));
      else for (const { subscribe } of await Promise.all(times(100, () => webSocket()))) subscribe(query);
      await until(async () => (await subscribersOf('echo')) === 100);
      await until(async () => ((await chargedBytes()) / 100) * 15_000 < 0.1 * 4096 * MB);
    });
  }

  bounded('leaves nothing charged when it has gone', async () => {
    expect(await readMetric(gateway.url, 'livehouse_connections')).toBe(0);
  });
});
