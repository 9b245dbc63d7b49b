import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { startClickHouse } from '../support/clickhouse.ts';
import { TRANSPORTS, wsClient } from '../support/clients.ts';
import { JWT_SECRET, signToken } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { problemsOf, range, serve, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse(
  'CREATE TABLE shops (id UInt32, name String) ENGINE = Memory',
  "INSERT INTO shops VALUES (0, 'Tea')",
);

const table = (time = "DateTime64(3, 'Asia/Shanghai')") =>
  `CREATE OR REPLACE TABLE events (ts ${time} DEFAULT now64(9), id Int64, shop UInt32, note String) ENGINE = MergeTree ORDER BY ts`;
const schemaOf = (grace = '1m', shop = 'Int! = 0') => `
  type Event {
    id: Int!  shop: Int!  note: String!
    shopName: String @lookup(from: "shop", to: "id", sql: "SELECT id, name FROM shops WHERE id IN {id:Array(UInt32)}")
  }
  type Subscription {
    events(shop: ${shop}): [Event!]! @feed(cursor: ["ts", "id"], grace: "${grace}",
      sql: "SELECT ts, id, shop, note FROM events WHERE shop = {shop:UInt32}")
  }`;
const UPDATES =
  'subscription ($last: Int, $after: String) { eventsUpdates(last: $last, after: $after) { cursor data { id } } }';

const batchesOf = ({ results }) => results.flatMap(({ data }) => data?.eventsUpdates ?? []);
const idsOf = (operation) => batchesOf(operation).flatMap(({ data }) => data.map(({ id }) => id));
const cursorOf = (operation) => batchesOf(operation).at(-1).cursor;
const gets = (operation, id: number) => until(() => idsOf(operation).includes(id));
const isStale = ({ extensions }) => extensions?.live.stale;
const ago = (seconds: number) => `now64(3) - toIntervalSecond(${seconds})`;

async function serveEvents(options = {}, schema = schemaOf()) {
  const gateway = await serve(clickhouse, schema, options);
  return {
    ...gateway,
    add: (ids: number[], ts = 'now64(9)') =>
      gateway.insert('events (ts, id)', `SELECT ${ts}, arrayJoin([${ids}])`),
    async follow(variables = {}) {
      const operation = gateway.subscribe(UPDATES, variables);
      await operation.next();
      return operation;
    },
  };
}

async function start(options = {}, schema = schemaOf()) {
  await clickhouse.sql(table());
  return serveEvents(options, schema);
}

async function proxied() {
  const proxy = await startProxy(clickhouse.readonlyUrl);
  onTestFinished(proxy.stop);
  return proxy;
}

describe('@feed', () => {
  test.each(Object.entries(TRANSPORTS))(
    'sends new rows in cursor order, with lookups, over %s',
    async (_, connect) => {
      const gateway = await start();
      await gateway.add([1]);
      const client = connect(gateway.url);
      onTestFinished(client.close);
      const feed = client.subscribe('subscription { events { id shopName } }');
      expect((await feed.next()).data).toEqual({ events: [] });
      await gateway.add([3, 2]);
      expect((await feed.next()).data.events).toEqual([2, 3].map((id) => ({ id, shopName: 'Tea' })));
    },
  );

  test.each(['DateTime', 'DateTime64(9)'])(
    'delivers equal, late and future-dated rows of a %s once each',
    async (time) => {
      await clickhouse.sql(table(time));
      const gateway = await serveEvents();
      const feed = await gateway.follow();
      const now = `toDateTime64('${new Date().toISOString().slice(0, -1)}999999', 9, 'UTC')`;
      const inserts: [number, string][] = [
        [5, now],
        [4, now],
        [9, ago(-86_400)],
        [6, 'now64(9)'],
        [2, ago(20)],
      ];
      for (const [id, ts] of inserts) {
        await gateway.add([id], ts);
        await gets(feed, id);
      }
      await gateway.add([1], ago(90));
      await gateway.add([5, 5], now);
      await gateway.add([7]);
      await gets(feed, 7);
      expect(idsOf(feed)).toEqual([5, 4, 9, 6, 2, 7]);
    },
  );

  test('warns when different rows share a cursor', async () => {
    const gateway = await start();
    const feed = await gateway.follow();
    await gateway.insert('events (id, note)', "SELECT 1, arrayJoin(['a', 'b'])");
    await gets(feed, 1);
    expect(gateway.logs).toContainEqual(
      expect.objectContaining({ msg: expect.stringContaining('share a cursor') }),
    );
  });

  test('a burst of 100,000 rows with one timestamp arrives whole, in pages', async () => {
    const gateway = await start();
    const feed = await gateway.follow();
    await gateway.insert('events (ts, id)', 'SELECT now64(3), number FROM numbers(100000)');
    await until(() => batchesOf(feed).at(-1).data.at(-1)?.id === 99_999);
    expect(idsOf(feed).join()).toBe(range(100_000).join());
    expect(batchesOf(feed).map(({ data }) => data.length)).toEqual([0, ...Array(10).fill(10_000)]);
  });

  test('`last` starts with the newest rows, however old, and repeats none', async () => {
    const gateway = await start();
    await gateway.add([1, 2, 3], ago(86_400));
    const early = await gateway.follow();
    await clickhouse.sql('INSERT INTO events (id) VALUES (4)');
    const feed = await gateway.follow({ last: 3 });
    await gateway.add([5]);
    await Promise.all([gets(early, 5), gets(feed, 5)]);
    expect([idsOf(early), idsOf(feed)]).toEqual([
      [4, 5],
      [2, 3, 4, 5],
    ]);
  });

  test('promise 4: a crowd from one address shares its queries, `last` included, and leaves nothing running', async () => {
    const gateway = await start({ rateLimit: '5/m', onlyAnnounced: true });
    await gateway.add([1]);
    const all = range(300).map(() => gateway.subscribe(UPDATES, { last: 5 }));
    await until(() => all.every(({ last }) => last));
    expect(await gateway.queries('events')).toBe(3);
    await gateway.add([2]);
    await until(() => all.every((feed) => idsOf(feed).join() === '1,2'));
    expect(await gateway.queries('events')).toBe(5);

    for (const feed of all) feed.stop();
    await expect.poll(() => gateway.metric('livehouse_instances')).toBe(0);
  });

  test('promise 3: a change that brings no rows sends nothing and reads no rows again', async () => {
    const gateway = await start({ onlyAnnounced: true });
    const feed = await gateway.follow();
    await gateway.add([1]);
    await gets(feed, 1);
    const before = await gateway.queries('events');
    await gateway.insert('events (id, shop)', 'VALUES (2, 9)');
    await expect.poll(() => gateway.queries('events')).toBe(before + 1);
    await gateway.add([3]);
    await gets(feed, 3);
    expect(batchesOf(feed).map(({ data }) => data.length)).toEqual([0, 1, 1]);
    expect(await gateway.queries('events')).toBe(before + 3);
  });

  test('promise 1: the watcher alone brings rows', async () => {
    const feed = await (await start({ watchInterval: '50ms' })).follow();
    await clickhouse.sql('INSERT INTO events (id) VALUES (1)');
    await gets(feed, 1);
    expect(idsOf(feed)).toEqual([1]);
  });

  test('rows that a lagging replica did not yet have are read again, at the tail and on resuming', async () => {
    const proxy = await proxied();
    const gateway = await start({ clickhouseUrl: proxy.url });
    const feed = await gateway.follow();
    const cursor = cursorOf(feed);
    function answerOnce(text: string, data: unknown[]) {
      proxy.beforeRequest(({ sql }) => {
        if (!sql.includes(text)) return;
        proxy.beforeRequest();
        const witness = sql.includes('livehouse witness') ? [['livehouse witness ["replica",[]]']] : [];
        return { status: 200, body: JSON.stringify({ data: [...data, ...witness] }) };
      });
    }
    answerOnce('livehouse_buckets', []);
    await gateway.add([1]);
    await gets(feed, 1);

    answerOnce('livehouse_clock', [[Date.now(), 0, []]]);
    const resumed = await gateway.follow({ after: cursor });
    await gets(resumed, 1);
    expect(batchesOf(resumed).map(({ data }) => data.length)).toEqual([0, 1]);
  });

  test.each([
    'WITH own AS (SELECT * FROM events WHERE id > 0) SELECT ts AS created_at, id FROM own ORDER BY id DESC; -- all',
    'SELECT ts AS created_at, id FROM events WHERE id = 1 UNION ALL SELECT ts, id FROM events WHERE id = 2',
    'SELECT e.ts AS created_at, e.id AS id FROM events e JOIN shops s ON s.id = e.shop SETTINGS max_threads = 1',
  ])('reads %s', async (sql) => {
    const schema = `type E { id: Int! } type Subscription { f: [E!]! @feed(cursor: ["createdAt", "id"], grace: "1m", sql: "${sql}") }`;
    const gateway = await start({ clickhouseUrl: clickhouse.url }, schema);
    const feed = gateway.subscribe('subscription { f(last: 1) { id } }');
    await feed.next();
    await gateway.add([2, 1]);
    expect((await feed.next()).data.f).toEqual([{ id: 1 }, { id: 2 }]);
  });

  test('promise 6: on a table sorted by time, it reads only the recent rows', async () => {
    await clickhouse.sql(table());
    await clickhouse.sql(`INSERT INTO events (ts, id) SELECT ${ago(86_400)}, number FROM numbers(100000)`);
    const limited = schemaOf().replace('{shop:UInt32}"', '{shop:UInt32} SETTINGS max_rows_to_read = 20000"');
    const gateway = await serveEvents({ clickhouseUrl: clickhouse.url }, limited);
    const feed = await gateway.follow();
    await gateway.add([1]);
    expect((await feed.next()).data.eventsUpdates.data).toEqual([{ id: 1 }]);
  });

  test('promise 7: a stalled socket is paged from ClickHouse, gets every row once, and delays no one', async () => {
    const gateway = await start({ maxResultBytes: '2mb' });
    const feed = await gateway.follow();
    const socket = new WebSocket(gateway.url.replace('http', 'ws'), 'graphql-transport-ws', {
      perMessageDeflate: false,
    });
    onTestFinished(() => socket.terminate());
    const send = (message: object) => {
      socket.send(JSON.stringify(message));
      return once(socket, 'message');
    };
    await once(socket, 'open');
    await send({ type: 'connection_init' });
    await send({ type: 'subscribe', id: '1', payload: { query: 'subscription { events { id note } }' } });
    const ids: number[] = [];
    socket.on('message', (data) =>
      ids.push(...(JSON.parse(String(data)).payload?.data.events ?? []).map(({ id }) => id)),
    );
    socket.pause();

    await gateway.insert('events (id, note)', "SELECT number, repeat('x', 10000) FROM numbers(3000)");
    await gets(feed, 2999);
    const before = await gateway.queries('events');
    socket.resume();
    await until(() => ids.includes(2999));
    await gateway.add([3000]);
    await until(() => ids.includes(3000));
    expect(ids).toEqual(range(3001));
    expect(await gateway.queries('events')).toBeGreaterThan(before + 5);
  });

  test('promise 7: rows beyond what it can remember wait until their grace is over, and none is lost', async () => {
    const gateway = await start({ maxResultRows: 10 }, schemaOf('3s'));
    const feed = await gateway.follow();
    const insertedAtMs = Date.now();
    await gateway.add(range(150));
    await gets(feed, 0);
    expect(Date.now() - insertedAtMs).toBeGreaterThan(3000);
    await gets(feed, 149);
    expect(idsOf(feed)).toEqual(range(150));
  });
});

describe('resuming', () => {
  test.each([
    ["Enum8('z' = 1)", "Enum8('z' = 1, 'y' = 2, 'x' = 3, 'w' = 4)", "['y', 'x', 'w'][number + 1]"],
    ['UInt8', 'UInt64', '300 + number'],
    ['Decimal(9, 1)', 'Decimal(18, 3)', "['1.001', '1.002', '1.003'][number + 1]"],
    ['FixedString(1)', 'String', "concat('long', toString(number))"],
  ])('pages go on after a cursor column of %s has become %s', async (before, after, value) => {
    await clickhouse.sql(
      `CREATE OR REPLACE TABLE events (ts DateTime, tie ${before}, id Int32) ENGINE = MergeTree ORDER BY ts`,
    );
    const gateway = await serveEvents(
      { maxResultRows: 2 },
      `type Event { id: Int! }
      type Subscription { events: [Event!]! @feed(cursor: ["ts", "tie"], grace: "1s", sql: "SELECT * FROM events") }`,
    );
    const feed = await gateway.follow();
    feed.stop();
    await clickhouse.sql(`ALTER TABLE events MODIFY COLUMN tie ${after}`);
    await gateway.insert('events', `SELECT now(), ${value}, number FROM numbers(3)`);
    // Rows that have left the grace period are paged by their keys.
    await until(async () => (await clickhouse.sql('SELECT now() - max(ts) > 2 FROM events')) === '1');
    const resumed = await gateway.follow({ after: cursorOf(feed) });
    await gets(resumed, 2);
    expect(idsOf(resumed)).toEqual([0, 1, 2]);
  });

  test('a cursor works on another gateway after the first has gone, and repeats only rows inside grace', async () => {
    const first = await start({}, schemaOf('10s'));
    await first.add([1], ago(30));
    await first.add([2], ago(0));
    const cursor = cursorOf(await first.follow({ last: 2 }));
    await first.close();
    await clickhouse.sql(`INSERT INTO events (ts, id) VALUES (${ago(4)}, 3), (now64(3), 4)`);

    const second = await serveEvents({}, schemaOf('10s'));
    const feed = await second.follow({ after: cursor, last: 2 });
    await second.add([5]);
    await gets(feed, 5);
    expect(idsOf(feed).sort()).toEqual([2, 3, 4, 5]);
  });

  test('a cursor from within a long catch-up goes on at the very next row', async () => {
    const gateway = await start({ maxResultRows: 10 });
    await gateway.add(range(25), "toDateTime64('2024-11-11 00:00:00.5', 3, 'UTC')");
    // Stored by clients, so these exact texts must keep working, and keep being given.
    const [midnight, afterTen] = [
      '1.WzE3MzEyODMyMDAwMDBd.uTI8fV2k8dOVpc3V',
      '1.WzE3MzEyODMyMDA1MDAsIicxNzMxMjgzMjAwLjUnIiwiOSJd.SEp-YbVD3Of4CjtS',
    ];
    const whole = await gateway.follow({ after: midnight });
    expect(batchesOf(whole)[0].cursor).toBe(afterTen);
    const rest = await gateway.follow({ after: afterTen });
    await gateway.add([25]);
    await Promise.all([gets(whole, 25), gets(rest, 25)]);
    expect([idsOf(whole), idsOf(rest)]).toEqual([range(26), range(16, 10)]);
  });

  test('refuses a damaged cursor, and a `last` out of range', async () => {
    const gateway = await start();
    const cursor = cursorOf(await gateway.follow());
    const afters = [
      '',
      'nonsense',
      cursor.slice(0, -1),
      `2${cursor.slice(1)}`,
      `${cursor}.x`,
      'x.'.repeat(500_000),
    ];
    for (const variables of [...afters.map((after) => ({ after })), { last: -1 }, { last: 10_001 }]) {
      const { errors } = await gateway.subscribe(UPDATES, variables).next();
      expect(errors).toMatchObject([{ extensions: { code: 'BAD_USER_INPUT' } }]);
    }
  });

  test("promise 8: a tenant gets neither another's rows nor any use of its cursor", async () => {
    const gateway = await start({ jwtSecret: JWT_SECRET }, schemaOf('1m', 'Int! @claim(name: "shop")'));
    const clients = [1, 2].map((shop) => wsClient(gateway.url, { token: () => signToken({ shop }) }));
    for (const { close } of clients) onTestFinished(close);
    const feeds = clients.map(({ subscribe }) => subscribe(UPDATES));
    await Promise.all(feeds.map((feed) => feed.next()));
    await gateway.insert('events (id, shop)', 'VALUES (1, 1), (2, 2)');
    await Promise.all(feeds.map((feed) => feed.next()));
    expect(feeds.map(idsOf)).toEqual([[1], [2]]);
    const { errors } = await clients[1].subscribe(UPDATES, { after: cursorOf(feeds[0]) }).next();
    expect(errors).toMatchObject([{ extensions: { code: 'BAD_USER_INPUT' } }]);
  });
});

describe('promise 5: a feed that may be missing rows says so', () => {
  test('through an outage longer than its grace, and then delivers them', async () => {
    const proxy = await proxied();
    const gateway = await start({ clickhouseUrl: proxy.url }, schemaOf('1s'));
    const feed = await gateway.follow();
    proxy.cut();
    await gateway.add([1]);
    const graceOverMs = Date.now() + 1200;
    expect(await feed.until(isStale)).not.toHaveProperty('errors');
    const newcomer = gateway.subscribe('subscription { events(shop: 1) { id } }');
    expect((await newcomer.next()).errors).toMatchObject([{ extensions: { code: 'UNAVAILABLE' } }]);
    await until(() => Date.now() > graceOverMs);
    proxy.restore();
    await Promise.all([feed, newcomer].map((one) => one.until((last) => isStale(last) === false)));
    expect(idsOf(feed)).toEqual([1]);
  });

  test('during a hold, and delivers them on release', async () => {
    const gateway = await start({ onlyAnnounced: true });
    const feed = await gateway.follow();
    await gateway.admin('hold', { table: 'events', for: '1m' });
    await feed.until(isStale);
    const before = await gateway.queries('events');
    await gateway.add([1]);
    const resumed = await gateway.follow({ after: cursorOf(feed) });
    expect(resumed.last.errors).toMatchObject([{ extensions: { code: 'UNAVAILABLE' } }]);
    expect(await gateway.queries('events')).toBe(before);
    await gateway.admin('release', { table: 'events' });
    await Promise.all([gets(feed, 1), gets(resumed, 1)]);
    expect([feed.last, resumed.last].map(isStale)).toEqual([false, false]);
  });

  test('on the backup, and later fills in what the backup lacked', async () => {
    const [proxy, backup] = await Promise.all([proxied(), startClickHouse()]);
    onTestFinished(backup.stop);
    await backup.sql(table());
    const gateway = await start(
      { clickhouseUrl: proxy.url, clickhouseBackupUrl: backup.url },
      schemaOf('1s'),
    );
    const feed = await gateway.follow();
    proxy.cut();
    await gateway.add([1]);
    const graceOverMs = Date.now() + 1200;
    await until(() => Date.now() > graceOverMs);
    const ts = `fromUnixTimestamp64Milli(${Date.now()})`;
    await backup.sql(`INSERT INTO events (ts, id) SELECT ${ts}, 2`);
    await gateway.add([2], ts);
    await gets(feed, 2);
    expect(isStale(feed.last)).toBe(true);
    proxy.restore();
    await feed.until((last) => !isStale(last));
    expect(idsOf(feed)).toEqual([2, 1]);
  });
});

describe('one row never stops a feed: it gets an entry in `errors`', () => {
  const errorsOf = ({ results }) =>
    results.flatMap(({ errors = [] }) => errors.map(({ message }) => message));
  const BAD = 777;

  test.each([
    [
      'a number too large for Int',
      'id',
      `if(id = ${BAD}, 5000000000, id)`,
      'Event.id: expected a number that fits Int',
    ],
    ['a null in a non-null field', 'note', `if(id = ${BAD}, NULL, note)`, 'Event.note: expected a value'],
    ['a division by zero', 'note', `toString(intDiv(1, id - ${BAD}))`, 'the SQL fails on its values'],
    [
      'a row beyond the limit on bytes',
      'note',
      `repeat('x', if(id = ${BAD}, 900000, 1))`,
      'it is larger than',
    ],
  ])('%s', async (_, column, value, message) => {
    const sql = `SELECT * REPLACE (${value} AS ${column}), events.id AS n FROM events WHERE`;
    const schema = schemaOf()
      .replace('SELECT ts, id, shop, note FROM events WHERE', sql)
      .replace('"ts", "id"', '"ts", "n"');
    const gateway = await start({ maxResultBytes: '800kb' }, schema);
    const feed = await gateway.follow();
    const cursor = cursorOf(feed);
    await gateway.add(range(1000));
    await gateway.add([1000]);
    const resumed = await gateway.follow({ after: cursor });
    for (const one of [feed, resumed]) {
      await gets(one, 1000);
      expect(idsOf(one)).toEqual(range(1001).filter((id) => id !== BAD));
      expect(errorsOf(one)).toEqual([expect.stringContaining(`A row was left out: ${message}`)]);
      // Apollo Client drops the data of a message that has errors.
      expect(one.results.find(({ errors }) => errors).data.eventsUpdates.data).toEqual([]);
      expect(one.results.some(isStale)).toBe(false);
    }
    expect(gateway.logs).toContainEqual(
      expect.objectContaining({ msg: 'rows were left out', view: 'events' }),
    );
  });

  test('also among the `last` rows, and for a lookup that matches twice', async () => {
    const schema = schemaOf().replace('shop, note FROM', 'shop, toString(intDiv(1, id)) AS note FROM');
    const gateway = await start({}, schema.replace('"shop", to', '"id", to'));
    await clickhouse.sql("INSERT INTO shops VALUES (2, 'One'), (2, 'Other')");
    await gateway.add([0, 1, 2, 3]);
    const feed = gateway.subscribe('subscription { events(last: 9) { id shopName } }');
    expect((await feed.next()).data.events.map(({ id }) => id)).toEqual([1, 3]);
    expect((await feed.next()).errors).toHaveLength(2);
  });
});

describe('check', () => {
  const check = async (sql: string, cursor = '["ts", "id"]', type = '[Event!]!') => {
    await clickhouse.sql(table());
    const feed = `@feed(cursor: ${cursor}, grace: "1s", sql: "${sql}")`;
    return problemsOf(clickhouse, `type Event { id: Float } type Subscription { f: ${type} ${feed} }`);
  };

  test.each([
    [['SELECT ts, count() AS id FROM events GROUP BY ts'], '@live(key:'],
    [['SELECT * FROM (SELECT max(ts) AS ts, max(id) AS id FROM events)'], '@live(key:'],
    [['SELECT ts, id FROM events ORDER BY ts DESC LIMIT 10'], '"last"'],
    [['SELECT ts, id FROM events', '["id", "ts"]'], 'Start with the time'],
    [['SELECT ts, id FROM events', '[]'], 'Start with the time'],
    [['SELECT ts, toNullable(id) AS id FROM events'], 'ifNull'],
    [['SELECT ts, id / 2 AS id FROM events'], 'whole number'],
    [['SELECT ts, id FROM events', '["ts", "id"]', 'Event'], '[Event!]!'],
  ] as [[string, string?, string?], string][])('refuses %j', async (args, mend) => {
    expect(await check(...args)).toMatchObject([{ mend: expect.stringContaining(mend) }]);
  });

  test('sees an aggregate inside a view', async () => {
    await clickhouse.sql(table());
    await clickhouse.sql('CREATE VIEW inner_counts AS SELECT ts, count() AS id FROM events GROUP BY ts');
    await clickhouse.sql('CREATE VIEW counts AS SELECT * FROM inner_counts');
    expect(JSON.stringify(await check('SELECT ts, id FROM counts'))).toContain('cannot aggregate');
  });

  test('accepts aggregates that only filter or enrich the rows', async () => {
    const totals = '(SELECT shop, count() AS n FROM events GROUP BY shop) t';
    const sql = `SELECT ts, id FROM events JOIN ${totals} USING shop WHERE id > (SELECT avg(id) FROM events)`;
    expect(await check(sql)).toEqual([]);
  });
});
