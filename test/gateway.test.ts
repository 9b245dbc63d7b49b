import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { GraphQLScalarType, print, subscribe } from 'graphql';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { createGateway, OperatorError, observeOnly } from '../src/index.ts';
import { startClickHouse } from './support/clickhouse.ts';
import { post, TRANSPORTS, wsClient } from './support/clients.ts';
import { runCommand } from './support/command.ts';
import { JWT_SECRET, schemaFolder, signToken, startGateway } from './support/gateway.ts';
import { startRedis } from './support/redis.ts';
import { until } from './support/wait.ts';

const VIEWS = 'type Subscription { rows: [Row!]! @live(sql: "SELECT n FROM t ORDER BY n") }';
const PLAIN = `type Row { n: Int! } ${VIEWS}`;

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
async function start(schema, options = {}) {
  await clickhouse.sql('CREATE OR REPLACE TABLE t ENGINE = Memory AS SELECT 1 AS n');
  const gateway = await startGateway(schema, { clickhouseUrl: clickhouse.url, ...options });
  onTestFinished(gateway.close);
  return gateway;
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
});
afterAll(() => clickhouse.stop());

describe("promise 8: code that depends on the user never leaks one user's result to another", () => {
  const userOf = (context) => context.caller.claims.sub;
  const stamp = ({ args, result }) => {
    for (const row of result.data.rows) row.viewer = (row.viewer ?? '') + userOf(args.contextValue);
  };
  const nothing = { Row: { viewer: () => null } };
  const ways = {
    'a resolver that writes into its parent': {
      resolvers: { Row: { viewer: (row, _, context) => (row.viewer ??= userOf(context)) } },
    },
    "a resolver that reads a plugin's context": {
      resolvers: { Row: { viewer: async (_row, _, { user }) => user } },
      plugins: [
        { onContextBuilding: ({ context, extendContext }) => extendContext({ user: userOf(context) }) },
      ],
    },
    'a plugin that changes results in place': {
      resolvers: nothing,
      plugins: [
        {
          onSchemaChange: ({ schema }) =>
            Object.assign(schema.getType('Row').getFields().viewer, { resolve: undefined }),
          onExecute: () => ({ onExecuteDone: stamp }),
          onSubscribe: () => ({ onSubscribeResult: () => ({ onNext: stamp }) }),
        },
      ],
    },
    'a plugin that wraps our resolver': {
      resolvers: nothing,
      plugins: [
        {
          onSchemaChange({ schema }) {
            schema.getType('Row').getFields().viewer.resolve = undefined;
            for (const type of [schema.getQueryType(), schema.getSubscriptionType()]) {
              const field = type.getFields().rows;
              const { resolve } = field;
              field.resolve = async (...args) =>
                (await resolve(...args)).map((row) =>
                  Object.assign(row, { viewer: row.viewer ?? userOf(args[2]) }),
                );
            }
          },
        },
      ],
    },
  };

  test.each(Object.entries(ways))('%s', async (_, options) => {
    const gateway = await start(`type Row { n: Int! viewer: String } ${VIEWS}`, {
      onlyAnnounced: true,
      jwtSecret: JWT_SECRET,
      ...options,
    });
    const viewers = await Promise.all(
      Object.values(TRANSPORTS).flatMap((connect, position) =>
        [`a${position}`, `b${position}`].map(async (sub) => {
          const token = await signToken({ sub });
          const client = connect(gateway.url, { token });
          onTestFinished(client.close);
          return { sub, token, client, rows: client.subscribe('subscription { rows { n viewer } }') };
        }),
      ),
    );
    await until(() => viewers.every(({ rows }) => rows.last));
    await clickhouse.sql('INSERT INTO t VALUES (2)');
    await gateway.notify('t');
    for (const { sub, token, rows } of viewers) {
      const expected = {
        data: { rows: [1, 2].map((n) => ({ n, viewer: sub })) },
        extensions: { live: { version: 2, stale: false } },
      };
      expect(await rows.until(({ data }) => data.rows.length === 2)).toMatchObject(expected);
      expect(await post(gateway.url, '{ rows { n viewer } }', {}, { token })).toMatchObject(expected);
    }
    expect(await gateway.metric('livehouse_refreshes_total')).toBe(2);
    await Promise.all(viewers.map(({ client }) => client.close()));
    await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(0);
  });
});

test.each([false, true])(
  'promise 4: a result is executed once for its audience, on every transport, with lookups and as a query (observed: %s)',
  async (isObserved) => {
    const seen = [];
    const see = ({ result }) => void seen.push([result.data.rows.length, result.extensions.live.version]);
    const observer = observeOnly({
      onExecute: () => ({ onExecuteDone: see }),
      onSubscribe: () => ({ onSubscribeResult: () => ({ onNext: see }) }),
    });
    const schema = `scalar Counted ${VIEWS}
    type Row { n: Int! same: Counted @lookup(from: "n", to: "n", sql: "SELECT n, 'x' FROM t WHERE n IN {n:Array(UInt8)}") }`;
    let executions = 0;
    const nth = (count: number) => `${count}`.padEnd(1000);
    const Counted = new GraphQLScalarType({ name: 'Counted', serialize: () => nth(++executions) });
    const gateway = await start(schema, { resolvers: { Counted }, plugins: [isObserved && observer] });
    for (const connect of [...Object.values(TRANSPORTS), ...Object.values(TRANSPORTS)]) {
      const client = connect(gateway.url);
      onTestFinished(client.close);
      expect((await client.subscribe('subscription { rows { same } }').next()).data).toEqual({
        rows: [{ same: nth(1) }],
      });
    }
    for (const _ of [1, 2])
      expect((await post(gateway.url, '{ rows { same } }')).data).toEqual({ rows: [{ same: nth(2) }] });
    expect(seen).toEqual(Array(isObserved ? 8 : 0).fill([1, 1]));
    expect(gateway.logs.filter(({ hooks }) => hooks)).toEqual([]);
  },
);

test('a plugin that switches shared execution off is logged once, with its hook', async () => {
  const gateway = await start(PLAIN, { plugins: [{ onRequest() {} }, { onExecute() {} }] });
  for (const _ of [1, 2]) await post(gateway.url, '{ rows { n } }');
  expect(gateway.logs.filter(({ msg }) => /observeOnly/.test(`${msg}`))).toMatchObject([
    { position: 1, hooks: ['onExecute'] },
  ]);
});

test.each(Object.entries(TRANSPORTS))(
  "a plugin's context has the caller and the request, over %s",
  async (transport, connect) => {
    const contexts = [];
    const plugins = [
      {
        onContextBuilding: ({ context }) => void contexts.push({ ...context, params: { ...context.params } }),
      },
    ];
    const gateway = await start(PLAIN, { jwtSecret: JWT_SECRET, plugins });
    const client = connect(gateway.url, { token: await signToken({ sub: 'a' }) });
    onTestFinished(client.close);
    const query = 'subscription ($no: Boolean!) { rows { n @skip(if: $no) } }';
    await client.subscribe(query, { no: false, unused: 1 }).next();
    const [{ caller, params, req, request, connectionParams }] = contexts;
    expect([caller.id, params.query, params.variables, req.url]).toEqual([
      'sub:a',
      query,
      { no: false },
      '/graphql',
    ]);
    expect(
      transport === 'WebSocket' ? connectionParams.authorization : request.headers.get('authorization'),
    ).toMatch(/^Bearer/);
  },
);

test.each([
  'onRequest',
  'onRequestParse',
  'onParams',
  'onContextBuilding',
  'onExecute',
  'onExecutionResult',
  'onResponse',
])('what a plugin throws from %s stays in the log', async (hook) => {
  const failures = [new Error('a private detail'), 'a private detail'];
  const gateway = await start(PLAIN, { plugins: [{ [hook]: () => Promise.reject(failures.pop()) }] });
  for (const _ of [1, 2]) {
    const answer = await (await fetch(`${gateway.url}?query={rows{n}}`)).text();
    expect(answer).toContain('Unexpected error.');
    expect(answer).not.toMatch(/private|\.ts/);
  }
  expect(JSON.stringify(gateway.logs)).toContain('a private detail');
});

test("a user's mutation resolver sees the real operation and schema, also beside an insert", async () => {
  const schemas = new Set();
  const look = (_root, _args, _context, { schema, operation }) => {
    schemas.add(schema);
    return print(operation);
  };
  const gateway = await start(
    `${PLAIN} input New { n: Int! } type Query { look: String }
    type Mutation { look(x: Int): String  add(rows: [New!]!): Int! @insert(table: "t") }`,
    { resolvers: { Query: { look }, Mutation: { look } } },
  );
  await post(gateway.url, '{ look }');
  const { data } = await post(gateway.url, 'mutation ($x: Int!) { add(rows: [{ n: $x }]) look(x: $x) }', {
    x: 2,
  });
  expect(data).toEqual({ add: 1, look: expect.stringContaining('mutation ($x: Int!)') });
  expect(schemas.size).toBe(1);
});

test.each([
  '{ __typename a: add(rows: [{ n: 1 }]) b: add(rows: [{ n: 2 }, { n: 3 }]) }',
  '{ a: maybe(rows: [{ n: 300 }]) b: maybe(rows: [{ n: 1 }]) }',
  '{ a: add(rows: [{ n: 300 }]) b: add(rows: [{ n: 1 }]) }',
  '{ ... on Mutation { add(rows: [{ n: 1 }]) maybe(rows: [{ n: 1 }]) @skip(if: true) } }',
])('promise 9: the inserts %s do the same with and without the GraphQL executor', async (fields) => {
  const schema = `${PLAIN} input New { n: Int! } type Mutation {
    add(rows: [New!]!): Int! @insert(table: "t")  maybe(rows: [New!]!): Int @insert(table: "t") }`;
  const wrapResolvers = {
    onSchemaChange({ schema }) {
      for (const field of Object.values(schema.getMutationType().getFields()))
        field.resolve = field.resolve.bind(null);
    },
  };
  const outcomes = [];
  for (const plugins of [[], [wrapResolvers]]) {
    const gateway = await start(schema, { plugins });
    outcomes.push([
      await post(gateway.url, `mutation ${fields}`),
      (await post(gateway.url, '{ rows { n } }')).data,
    ]);
  }
  expect(outcomes[0]).toEqual(outcomes[1]);
});

test("promise 7: aliases cannot multiply what a user's resolver gives", async () => {
  let calls = 0;
  const gateway = await start(`${PLAIN} type Item { text: String! } type Query { items: [Item!]! }`, {
    maxResultBytes: '1mb',
    resolvers: {
      Query: { items: () => Array(1000).fill({}) },
      Item: { text: async () => `${++calls}`.padEnd(500) },
    },
  });
  const ask = (count: number) =>
    post(gateway.url, `{ items { ${Array.from({ length: count }, (_, n) => `a${n}: text`).join(' ')} } }`);
  expect(await ask(100)).toMatchObject({
    data: null,
    errors: [{ extensions: { code: 'RESULT_TOO_LARGE' } }],
  });
  expect(calls).toBe(0);
  expect(await ask(3)).toMatchObject({ data: null, errors: [{ extensions: { code: 'RESULT_TOO_LARGE' } }] });
  expect((await ask(1)).data.items).toHaveLength(1000);
});

test.each(Object.entries(TRANSPORTS))(
  'a message that is too large ends its subscription over %s, and is not skipped',
  async (_, connect) => {
    const gateway = await start(`type Row { n: Int! text: String } ${VIEWS}`, {
      maxResultBytes: '10kb',
      resolvers: { Row: { text: () => 'x'.repeat(6000) } },
    });
    const client = connect(gateway.url);
    onTestFinished(client.close);
    const rows = client.subscribe('subscription { rows { text } }');
    expect((await rows.next()).data.rows).toHaveLength(1);
    await clickhouse.sql('INSERT INTO t VALUES (2)');
    await gateway.notify('t');
    await until(() => rows.ended);
    expect(rows.last.errors[0].extensions.code).toBe('RESULT_TOO_LARGE');
    await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(0);
  },
);

test('a plugin with an executor of its own keeps the marks of staleness and the expiry of tokens', async () => {
  const plugins = [false, { onSubscribe: ({ setSubscribeFn }) => setSubscribeFn(subscribe) }];
  const gateway = await start(PLAIN, { jwtSecret: JWT_SECRET, plugins });
  const client = TRANSPORTS.SSE(gateway.url, { token: await signToken({}, 3) });
  const rows = client.subscribe('subscription { rows { n } }');
  expect((await rows.next()).extensions.live).toMatchObject({ version: 1, stale: false });
  expect((await rows.next()).errors[0].extensions.code).toBe('UNAUTHENTICATED');
  await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(0);
});

test("the user's events show only what is selected, and may end however they like", async () => {
  let ended = 0;
  const events = [{ live: { shown: 1, hidden: 2 } }];
  const iterator = {
    next: () => (events.length > 0 ? Promise.resolve({ value: events.pop() }) : new Promise(() => {})),
    return: () => ({ done: ++ended > 0 }),
    [Symbol.asyncIterator]: () => iterator,
  };
  const gateway = await start('type Live { shown: Int } type Subscription { live: Live }', {
    resolvers: { Subscription: { live: { subscribe: () => iterator } } },
  });
  const client = wsClient(gateway.url);
  expect(await client.subscribe('subscription { live { shown } }').next()).toEqual({
    data: { live: { shown: 1 } },
  });
  await client.close();
  await until(() => ended > 0);
});

test.each(['its token expires', 'the gateway closes'])(
  'a mutation is answered, and so not sent again, when %s under it',
  async (cause) => {
    let finish: ((count: number) => void) | undefined;
    const store = () =>
      new Promise((resolve) => {
        finish = resolve;
      });
    const gateway = await start(`${PLAIN} type Mutation { store: Int }`, {
      jwtSecret: JWT_SECRET,
      resolvers: { Mutation: { store } },
    });
    const token = await signToken({}, 3);
    const client = wsClient(gateway.url, { token });
    const witness = wsClient(gateway.url, { token });
    const storing = client.subscribe('mutation { store }');
    await until(() => finish);
    await witness.subscribe('subscription { rows { n } }').next();
    if (cause === 'the gateway closes') void gateway.close();
    await until(() => witness.closeCodes.length > 0);
    finish(7);
    await until(() => storing.ended);
    expect([storing.results, storing.failure]).toEqual([[{ data: { store: 7 } }], undefined]);
  },
);

test('a resolver on a key field is refused', async () => {
  const keyed = PLAIN.replace('@live(', '@live(key: ["n"], ');
  await expect(start(keyed, { resolvers: { Row: { n: () => 1 } } })).rejects.toThrow(
    "Row.n is in a view's key",
  );
});

test('null in a non-null field is named, on either path', async () => {
  const gateway = await start(
    'type Subscription { mean: Float! @live(sql: "SELECT avg(n) FROM t WHERE n > 1") }',
  );
  const client = wsClient(gateway.url);
  for (const kind of ['Query', 'Subscription']) {
    expect((await client.subscribe(`${kind.toLowerCase()} { mean }`).next()).errors).toMatchObject([
      {
        message: `Cannot return null for non-nullable field ${kind}.mean.`,
        extensions: { code: 'QUERY_FAILED' },
      },
    ]);
  }
  await client.close();
});

test("the user's own scalar reads variables and literals, and writes results", async () => {
  const Cents = {
    serialize: (cents) => `$${cents / 100}`,
    parseValue: (text) => 100 * Number(text.slice(1)),
  };
  const gateway = await start(`${PLAIN} scalar Cents type Query { twice(price: Cents! = "$4"): Cents }`, {
    resolvers: { Cents, Query: { twice: (_, { price }) => 2 * price } },
  });
  const query = 'query ($price: Cents!) { a: twice(price: $price) b: twice(price: "$3") c: twice }';
  expect(await post(gateway.url, query, { price: '$2' })).toEqual({ data: { a: '$4', b: '$6', c: '$8' } });
});

test("the user's own root fields work, and what they throw stays in the log", async () => {
  const schema = `${PLAIN} type Query { hello: String broken: Int } extend type Subscription { countdown: Int }`;
  async function* countdown() {
    yield { countdown: 2 };
    yield { countdown: 1 };
    throw new Error('a private detail');
  }
  const broken = () => Promise.reject(new Error('a private detail'));
  const gateway = await start(schema, {
    resolvers: {
      Query: { hello: () => 'hi', broken },
      Subscription: { countdown: { subscribe: countdown } },
    },
  });
  expect(await post(gateway.url, '{ hello broken }')).toMatchObject({
    data: { hello: 'hi' },
    errors: [{ message: 'Unexpected error.' }],
  });
  for (const connect of Object.values(TRANSPORTS)) {
    const client = connect(gateway.url);
    const counting = client.subscribe('subscription { countdown }');
    await until(() => counting.ended);
    expect(counting.results).toMatchObject([
      { data: { countdown: 2 } },
      { data: { countdown: 1 } },
      { errors: [{ message: 'Unexpected error.' }] },
    ]);
    expect(JSON.stringify(counting.results)).not.toContain('private');
    await client.close();
  }
  expect(JSON.stringify(gateway.logs)).toContain('a private detail');
});

test('on an existing server it takes its own paths, leaves the rest, and gives them back', async () => {
  const server = createServer((_, response) => response.end('the app'));
  const own = new WebSocketServer({ noServer: true });
  server.on('upgrade', (request, socket, head) =>
    own.handleUpgrade(request, socket, head, (ws) => ws.close(4000)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const gateway = await start(PLAIN, { server });
  const client = wsClient(gateway.url);

  expect((await client.subscribe('subscription { rows { n } }').next()).data).toEqual({ rows: [{ n: 1 }] });
  expect((await post(gateway.url, '{ rows { n } }')).data).toEqual({ rows: [{ n: 1 }] });
  expect(await (await fetch(`${gateway.origin}/about`)).text()).toBe('the app');
  expect((await once(new WebSocket(`${gateway.origin}/chat`), 'close'))[0]).toBe(4000);
  await gateway.close();
  await expect.poll(() => client.closeCodes).toEqual([1001]);
  expect(await (await fetch(gateway.url)).text()).toBe('the app');
});

test.each([false, true])('close leaves no handle open (Redis: %s)', async (withRedis) => {
  await clickhouse.sql('CREATE OR REPLACE TABLE t ENGINE = Memory AS SELECT 1 AS n');
  const redis = withRedis ? await startRedis() : undefined;
  const folder = schemaFolder(PLAIN);
  onTestFinished(async () => {
    folder.remove();
    await redis?.stop();
  });
  const options = {
    schema: folder.path,
    port: 0,
    clickhouseUrl: clickhouse.url,
    redisUrl: redis?.url,
    logLevel: 'silent',
  };
  const script = `
    import { createGateway } from './src/index.ts';
    import { wsClient } from './test/support/clients.ts';
    const gateway = await createGateway(${JSON.stringify(options)});
    const rows = wsClient(gateway.url).subscribe('subscription { rows { n } }');
    await rows.next();
    await gateway.notify('t');
    await gateway.close();
    setTimeout(() => console.log(process.getActiveResourcesInfo()), 3000).unref();`;
  const program = [process.execPath, '--import=tsx/esm', '--input-type=module', '--eval', script];
  const cwd = fileURLToPath(new URL('..', import.meta.url));
  expect(await runCommand([], { program, cwd })).toEqual({ code: 0, stdout: '', stderr: '' });
});

test.each([
  [
    { port: 'eighty', queryTimeout: 10 },
    /LIVEHOUSE_PORT \(--port\): expected a port.*\nLIVEHOUSE_QUERY_TIMEOUT.*such as 100ms/,
  ],
  [{ prot: 80 }, /Unrecognized key: "prot"/],
  [{ host: '0.0.0.0' }, /--allow-anonymous/],
  [{ corsOrigin: 'app.example' }, /LIVEHOUSE_CORS_ORIGIN/],
  [{ trustedProxies: 'nearby' }, /LIVEHOUSE_TRUSTED_PROXIES/],
  [{ resolvers: { Rwo: { n: () => 1 } } }, /Rwo.n.*"Row"/],
  [{ resolvers: { Row: { N: () => 1 } } }, /Row.N.*"n"/],
  [{ resolvers: { Query: { rows: () => [] } } }, /Query.rows/],
  [{ resolvers: { DateTime: {} } }, /Livehouse's scalar/],
  [{ resolvers: { Subscription: { rows: () => [] } } }, /both a directive and a resolver/],
])('the options %o are refused with their cause', async (options, cause) => {
  const failure = await start(PLAIN, options).catch((error) => error);
  expect(failure).toBeInstanceOf(OperatorError);
  expect(failure.message).toMatch(cause);
});

test('a bad URL is refused without being repeated', async () => {
  const failure = await createGateway({ clickhouseUrl: 'tcp://user:hunter2@localhost' }).catch(
    (error) => error,
  );
  expect(failure.message).toMatch(/^CLICKHOUSE_URL/);
  expect(failure.message).not.toContain('hunter2');
});

test('a root field that nothing answers is refused', async () => {
  await expect(start(`${PLAIN} extend type Subscription { forgotten: Int }`)).rejects.toThrow(
    'Nothing answers Subscription.forgotten',
  );
});
