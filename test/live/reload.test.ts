import { EventEmitter, on } from 'node:events';
import { createClient } from 'graphql-ws';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post, TRANSPORTS, watchValue, wsClient } from '../support/clients.ts';
import { startCommand } from '../support/command.ts';
import { JWT_SECRET, schemaFolder, signToken, startGateway } from '../support/gateway.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `
  type Row { n: Int!  twice: Int! }
  type Subscription {
    count: Int! @live(throttle: "0ms", sql: "SELECT count() FROM t")
    sum(plus: Int! = 0): Int! @live(throttle: "0ms", sql: "SELECT sum(n) * 1 + {plus:Int32} FROM t")
    rows: [Row!]! @live(key: ["n"], throttle: "0ms", sql: "SELECT n, n * 1 AS twice FROM t ORDER BY n")
    log: [Row!]! @feed(cursor: ["ts", "n"], grace: "1m", sql: "SELECT ts, n, n * 1 AS twice FROM t")
  }`;
const EDITED = SCHEMA.replaceAll('* 1', '* 2');

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse();
});
beforeEach(async () => {
  await clickhouse.sql(
    'CREATE OR REPLACE TABLE t (n Int32, ts DateTime64(3) DEFAULT now64(3)) ENGINE = MergeTree ORDER BY ts',
  );
  await clickhouse.sql('INSERT INTO t (n) VALUES (1)');
});
afterAll(() => clickhouse.stop());

async function start({ connect = wsClient, token = undefined, sdl = SCHEMA, ...options } = {}) {
  const gateway = await startGateway(sdl, { clickhouseUrl: clickhouse.url, ...options });
  const client = connect(gateway.url, { token });
  onTestFinished(() => client.close().then(gateway.close));
  return {
    gateway,
    client,
    edit(schema: string) {
      gateway.folder.write('views.graphql', schema);
      return gateway.reload();
    },
    async add(n: number) {
      await clickhouse.sql(`INSERT INTO t (n) VALUES (${n})`);
      await gateway.notify('t');
    },
  };
}

const seen = ({ results }) =>
  results.map(({ data, errors, extensions }) => errors ?? [data.value, extensions.live.version]);

describe.each([
  ['shared', []],
  ['executed for each', [{ onSubscribe() {} }]],
])('when results are %s', (_, plugins) => {
  test.each(Object.entries(TRANSPORTS))(
    'an edited view keeps its subscribers over %s, with a higher version',
    async (_, connect) => {
      const { gateway, client, edit, add } = await start({ connect, plugins });
      const [sum, count] = [await watchValue(client, 'sum'), await watchValue(client, 'count')];
      await add(2);
      await Promise.all([sum.shows(3), count.shows(2)]);
      await edit(EDITED);
      await sum.shows(6);
      await edit(SCHEMA);
      await sum.shows(3);
      await add(3);
      await Promise.all([sum.shows(6), count.shows(3)]);
      expect(seen(sum)).toEqual([1, 3, 6, 3, 6].map((value, at) => [value, at + 1]));
      expect(seen(count)).toEqual([1, 2, 3].map((value) => [value, value]));
      await client.close();
      await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(0);
    },
  );

  test.each([
    ['is gone', SCHEMA.replace('rows:', 'others:'), 'The field "rows" has been removed from the schema.'],
    [
      'lacks what it selects',
      SCHEMA.replaceAll('twice', 'double'),
      expect.stringMatching(/^The schema has changed.*"twice"/),
    ],
    [
      'needs a scope',
      SCHEMA.replace('@live(key', '@access(scopes: ["a"]) @live(key'),
      'The token lacks the scope "a", which Subscription.rows needs.',
    ],
  ])('a subscriber is told when its field %s', async (_, schema, message) => {
    const { client, edit } = await start({ plugins, jwtSecret: JWT_SECRET, token: await signToken({}) });
    const rows = await watchValue(client, 'rows { twice }');
    await edit(schema);
    await until(() => rows.ended);
    expect(rows.results.slice(1)).toMatchObject([{ errors: [{ message }] }]);
  });
});

test('a bad edit changes nothing', async () => {
  const { client, edit, add } = await start();
  const sum = await watchValue(client, 'sum');
  await expect(edit(SCHEMA.replace('sum(n)', 'sum(nope)'))).rejects.toThrow(/views.graphql:5: .*nope/);
  await add(2);
  await sum.shows(3);
  expect(seen(sum)).toEqual([
    [1, 1],
    [3, 2],
  ]);
});

test('a subscriber to diffs gets a whole result, and then diffs again', async () => {
  const { client, edit, add } = await start();
  const rows = await watchValue(client, 'rowsUpdates { version baseVersion upserts { twice } }');
  await edit(EDITED);
  expect((await rows.next()).data.value).toEqual({ version: 2, baseVersion: null, upserts: [{ twice: 2 }] });
  await add(2);
  expect((await rows.next()).data.value).toEqual({ version: 3, baseVersion: 2, upserts: [{ twice: 4 }] });
});

test('an edited feed gives each row once, even those that come during the reload', async () => {
  const { client, edit, add } = await start();
  const log = await watchValue(client, 'log(last: 5) { n twice }');
  const rows = () => log.values().flat();
  for (let n = 2; n <= 8; n += 2) {
    await add(n);
    await Promise.all([edit((n % 4 ? SCHEMA : EDITED).replace('"1m"', `"${n}m"`)), add(n + 1)]);
  }
  await add(10);
  await until(() => rows().length >= 10);
  expect(rows().map(({ n }) => n)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
  expect(rows().at(-1).twice).toBe(20);
});

test('moving subscribers is held back by neither the rate limit nor the queue for newcomers', async () => {
  const { client, edit } = await start({ rateLimit: '30/m', maxQueuedQueries: 2, maxQueries: 1 });
  const all = [];
  for (let plus = 0; plus < 30; plus++) all.push(await watchValue(client, `sum(plus: ${plus})`));
  await edit(EDITED);
  await until(() => all.every(({ results }) => results.length > 1));
  expect(all.map((sum) => sum.values())).toEqual(all.map((_, plus) => [1 + plus, 2 + plus]));
});

test('operations that start during reloads get no error', async () => {
  const { gateway, client, edit } = await start({ rateLimit: 'off' });
  let isEditing = true;
  const errors = [];
  const asking = [0, 1, 2, 3].map(async (lane) => {
    for (let plus = lane; isEditing; plus += 4) {
      const sum = await watchValue(client, `sum(plus: ${plus})`);
      sum.stop();
      errors.push(
        ...(sum.last.errors ?? []),
        ...((await post(gateway.url, `{ sum(plus: ${-plus}) }`)).errors ?? []),
      );
    }
  });
  for (const schema of [EDITED, SCHEMA, EDITED, SCHEMA]) await edit(schema);
  isEditing = false;
  await Promise.all(asking);
  expect(errors).toEqual([]);
});

test('serve reloads on SIGHUP, and goes on after a bad edit', async () => {
  const folder = schemaFolder(SCHEMA);
  const serve = await startCommand(['serve', '--schema', folder.path], {
    env: { CLICKHOUSE_URL: clickhouse.url },
  });
  const client = wsClient(serve.url);
  onTestFinished(() =>
    client
      .close()
      .then(() => serve.stop())
      .then(folder.remove),
  );
  const sum = await watchValue(client, 'sum');
  folder.write('views.graphql', 'type {');
  process.kill(serve.pid, 'SIGHUP');
  await serve.prints(/views.graphql:1.*the reload failed/);
  folder.write('views.graphql', EDITED);
  process.kill(serve.pid, 'SIGHUP');
  await sum.shows(2);
});

test('a subscriber stays stale, with no error, when its view is edited during a hold', async () => {
  const { gateway, client, edit } = await start();
  const admin = (order) => gateway.admin(order, { table: 't' });
  const [sum, log] = [await watchValue(client, 'sum'), await watchValue(client, 'log(last: 1) { n }')];
  await admin('hold');
  await until(() => sum.last.extensions.live.stale && log.last.extensions.live.stale);
  await edit(EDITED);
  await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(2);
  await admin('release');
  await until(() => sum.last.data?.value === 2 && log.last.extensions?.live.stale === false);
  expect([...sum.results, ...log.results].flatMap(({ errors }) => errors ?? [])).toEqual([]);
});

test('a plugin sees the extensions again when a subscription moves', async () => {
  const seenByPlugin = [];
  const onSubscribe = ({ args }) => void seenByPlugin.push(args.contextValue.params.extensions);
  const { gateway, edit } = await start({ plugins: [{ onSubscribe }] });
  const socket = createClient({ url: gateway.url.replace('http', 'ws') });
  const results = socket.iterate({ query: 'subscription { sum }', extensions: { plan: 'gold' } });
  await results.next();
  await edit(EDITED);
  expect((await results.next()).value.data).toEqual({ sum: 2 });
  await socket.dispose();
  expect(seenByPlugin).toEqual([{ plan: 'gold' }, { plan: 'gold' }]);
});

test.each([
  ['needs a scope', 'own: Row @access(scopes: ["a"])', /lacks the scope "a"/],
  ['has another type', 'own: Int', /^The schema has changed/],
])("a subscription to the user's own resolver ends when its field %s", async (_, edited, message) => {
  const withOwn = (field) => SCHEMA.replace('count:', `${field}\ncount:`);
  const events = new EventEmitter();
  const own = { subscribe: () => on(events, 'row'), resolve: ([row]) => row };
  const { client, edit } = await start({
    sdl: withOwn('own: Row'),
    resolvers: { Subscription: { own } },
    jwtSecret: JWT_SECRET,
    token: await signToken({}),
  });
  const watching = watchValue(client, 'own { n }');
  await until(() => events.emit('row', { n: 1 }));
  const rows = await watching;
  await edit(withOwn(edited));
  await until(() => rows.ended);
  expect(rows.last.errors[0].message).toMatch(message);
  expect(events.listenerCount('row')).toBe(0);
});

test('subscribers to feeds and to choices are moved past the limits for newcomers too', async () => {
  const sdl = SCHEMA.replace(
    'count:',
    'pick(by: By!): Int! @live(sql: "SELECT {by:SQL} * 1")\ncount:',
  ).concat(`enum By { ${[1, 2, 3, 4, 5, 6].map((n) => `N${n} @value(is: "${n}")`).join(' ')} }`);
  const { client, edit, add } = await start({
    sdl,
    maxQueuedQueries: 1,
    maxQueries: 1,
    maxClientInstances: 9,
  });
  const [picks, logs] = [[], []];
  for (let n = 1; n <= 6; n++) {
    picks.push(await watchValue(client, `pick(by: N${n})`));
    logs.push(await watchValue(client, 'log { n }'));
  }
  await edit(sdl.replaceAll('* 1', '* 2'));
  await add(2);
  await until(
    () =>
      picks.every(({ results }) => results.length > 1) && logs.every((log) => log.values().flat().length > 0),
  );
  expect([...picks, ...logs].flatMap(({ results }) => results.flatMap(({ errors }) => errors ?? []))).toEqual(
    [],
  );
});
