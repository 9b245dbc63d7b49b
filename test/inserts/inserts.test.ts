import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post, wsClient } from '../support/clients.ts';
import { JWT_SECRET, signToken, startGateway } from '../support/gateway.ts';
import { startProxy, type TestProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';

const ENGINE = 'ENGINE = MergeTree ORDER BY id';
const DEDUPLICATING = `${ENGINE} SETTINGS non_replicated_deduplication_window = 10000`;
const TABLES = [
  `TABLE events (id UInt32, note String DEFAULT 'none', CONSTRAINT lucky CHECK id != 13013) ${DEDUPLICATING},
    parts_to_delay_insert = 100, parts_to_throw_insert = 100`,
  `TABLE blank (id UInt32, code FixedString(2) DEFAULT 'cn') ${ENGINE}`,
  `TABLE plain (id UInt32) ${ENGINE}`,
  `TABLE owned (id UInt32, shop_id UInt32) ${DEDUPLICATING}`,
  `TABLE source (id UInt32) ${DEDUPLICATING}`,
  `TABLE tally (id UInt8, total UInt64) ENGINE = SummingMergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10000`,
  'MATERIALIZED VIEW tallying TO tally AS SELECT 0 AS id, count() AS total FROM source WHERE NOT throwIf(source.id = 13)',
  'TABLE spread (id UInt32) ENGINE = Distributed(one, default, source, id)',
  `TABLE exact (id UInt64, amount Decimal(38, 10), at DateTime64(6, 'Asia/Shanghai'), day Date32, text String,
    stars UInt8 DEFAULT 3, remark Nullable(String) DEFAULT 'unset', pay_way Enum8('we chat' = 1, 'card' = 2),
    tags Array(String), place Tuple(city_name String, zip UInt16), extra JSON,
    offers Array(JSON(price.net Decimal(5, 1)))) ${DEDUPLICATING}`,
];

const SCHEMA = `
  input Event { id: Int!  note: String }
  input Item { id: Int! }
  input Blank { code: String }
  input Owned { id: Int!  shopId: Int! @claim(name: "shop") }
  enum PayWay { WECHAT @value(is: "we chat")  CARD @value(is: "card") }
  input Place { cityName: String!  zip: Int! }
  input Exact {
    id: BigInt!  amount: Decimal  at: DateTime  day: Date  text: String  stars: Int @range(min: 1, max: 5)
    remark: String  payWay: PayWay  tags: [String!]  place: Place  extra: JSON  offers: [JSON!]
  }
  type Mutation {
    events(rows: [Event!]!, idempotencyKey: String): Int! @insert(table: "events")
    plain(rows: [Item!]!): Int! @insert(table: "plain")
    blank(rows: [Blank!]!): Int! @insert(table: "blank")
    owned(rows: [Owned!]!, idempotencyKey: String): Int! @insert(table: "owned")
    source(rows: [Item!]!, idempotencyKey: String): Int! @insert(table: "source")
    spread(rows: [Item!]!, idempotencyKey: String): Int! @insert(table: "default.spread")
    exact(rows: [Exact!]!, idempotencyKey: String): Int! @insert(table: "exact")
  }
  type Subscription {
    eventCount: Int! @live(sql: "SELECT count() FROM events")
    total: Int! @live(sql: "SELECT sum(total) FROM tally")
  }`;
const INPUTS = {
  events: 'Event',
  plain: 'Item',
  blank: 'Blank',
  owned: 'Owned',
  source: 'Item',
  spread: 'Item',
  exact: 'Exact',
};

let clickhouse: TestClickHouse;
let proxy: TestProxy;
let gateway: Awaited<ReturnType<typeof startGateway>>;
let token: string;
beforeAll(async () => {
  clickhouse = await startClickHouse({
    config: { remote_servers: { one: { shard: { replica: { host: '127.0.0.1', port: 9000 } } } } },
  });
  for (const statement of TABLES) await clickhouse.sql(`CREATE ${statement}`);
  proxy = await startProxy(clickhouse.url);
  gateway = await startGateway(SCHEMA, { clickhouseUrl: proxy.url, jwtSecret: JWT_SECRET, rateLimit: 'off' });
  token = await signToken({ sub: 'ann', shop: 1 });
});
afterAll(async () => {
  await gateway.close();
  await proxy.stop();
  await clickhouse.stop();
});
beforeEach(async () => {
  proxy.beforeResponse();
  proxy.requests.length = 0;
  for (const table of ['events', 'plain', 'owned', 'source', 'tally', 'exact'])
    await clickhouse.sql(`TRUNCATE ${table}`);
  await gateway.notify('events');
});

const mutation = (field: keyof typeof INPUTS) =>
  field === 'plain' || field === 'blank'
    ? `mutation ($rows: [${INPUTS[field]}!]!) { ${field}(rows: $rows) }`
    : `mutation ($rows: [${INPUTS[field]}!]!, $key: String) { ${field}(rows: $rows, idempotencyKey: $key) }`;

/** Gives the count, or else the error. */
async function add(field: keyof typeof INPUTS, rows: object[], key?: string, as = token) {
  const { data, errors } = await post(gateway.url, mutation(field), { rows, key }, { token: as });
  return data?.[field] ?? { message: errors[0].message, ...errors[0].extensions };
}

const read = async (field: string) => (await post(gateway.url, `{ ${field} }`, {}, { token })).data[field];
const count = async (table: string) => Number(await clickhouse.sql(`SELECT count() FROM ${table}`));
const range = (length: number) => Array.from({ length }, (_, id) => id);

describe('promise 9: values', () => {
  it('are stored exactly, and omitted ones take their defaults', async () => {
    const full = {
      id: '18446744073709551615',
      amount: '-1234567890123456789012345678.0123456789',
      at: '1965-03-04T13:06:07.000089+08:00',
      day: '2299-12-31',
      text: "'),(1,'\\\n\0 中 😀",
      stars: 5,
      remark: null,
      payWay: 'WECHAT',
      tags: ['DEFAULT', "it's"],
      place: { zip: 65535, cityName: '杭州' },
      extra: { day: '2026/1/2', seen: '2026-01-01T00:00:00Z', list: [null, {}, []] },
      offers: [{ price: { net: 1.5 } }],
    };
    expect(await add('exact', [full, { id: '1', text: 'DEFAULT' }])).toBe(2);
    const stored = await clickhouse.rows(
      'SELECT * REPLACE (toString(id) AS id, toString(amount) AS amount) FROM exact ORDER BY stars DESC',
    );
    expect(stored[0]).toEqual({
      ...full,
      at: '1965-03-04 13:06:07.000089',
      payWay: undefined,
      pay_way: 'we chat',
      place: { city_name: '杭州', zip: 65535 },
    });
    expect(stored[1]).toMatchObject({
      id: '1',
      text: 'DEFAULT',
      stars: 3,
      remark: 'unset',
      pay_way: 'we chat',
      tags: [],
    });
  });

  it.each([
    { id: '18446744073709551616' },
    { amount: '0.00000000001' },
    { at: '2026-01-01T00:00:00.0000001Z' },
    { day: '2300-01-01' },
    { stars: 6 },
    { text: null },
    { place: { cityName: '', zip: 65536 } },
    { extra: { a: null } },
    { extra: { a: [{ b: {} }] } },
    { extra: { 'a.b': 1 } },
    { offers: [{ a: null }] },
    { offers: [{ price: { net: 1.25 } }] },
  ])('that would be altered refuse the whole mutation: %o', async (bad) => {
    expect(await add('exact', [{ id: '1' }, { id: '2', ...bad }])).toMatchObject({
      code: 'BAD_USER_INPUT',
      message: expect.stringContaining(`rows[1]: Invalid "${Object.keys(bad)}"`),
    });
    expect(proxy.seen('INSERT')).toEqual([]);
  });

  it('are told apart from omitted ones where they are empty, or look like NULL', async () => {
    const texts = ['', '\\N', 'NULL', '\t', undefined];
    await add(
      'exact',
      texts.map((remark, id) => ({ id: String(id), remark, text: remark })),
    );
    expect(await clickhouse.rows('SELECT remark, text FROM exact ORDER BY id')).toEqual(
      texts.map((text) => ({ remark: text ?? 'unset', text: text ?? '' })),
    );
    expect(await add('blank', [{}, { code: '' }, {}])).toBe(3);
    expect(await clickhouse.sql('SELECT length(toString(code)), id FROM blank ORDER BY 1')).toBe(
      '0\t0\n2\t0\n2\t0',
    );
  });

  it('keep their kinds in a mixed JSON array', async () => {
    await add('exact', [{ id: '1', extra: { a: [true, 1], b: [true, 'x'] } }]);
    expect(await clickhouse.sql('SELECT extra FROM exact')).toBe('{"a":[true,1],"b":[true,"x"]}');
  });

  it('come from the token where they are claims', async () => {
    expect(await add('owned', [{ id: 1 }])).toBe(1);
    for (const claims of [{}, { shop: -1 }, { shop: 'one' }]) {
      expect(await add('owned', [{ id: 2 }], undefined, await signToken(claims))).toMatchObject({
        code: 'FORBIDDEN',
      });
    }
    expect(await clickhouse.rows('SELECT * FROM owned')).toEqual([{ id: 1, shop_id: 1 }]);
  });
});

describe('an acknowledged insert', () => {
  it('is seen by the next query, and pushed to subscribers', async () => {
    const client = wsClient(gateway.url, { token });
    const watching = client.subscribe('subscription { eventCount }');
    for (const id of range(6)) {
      expect(await add('events', [{ id }], id % 2 ? `key ${id}` : undefined)).toBe(1);
      expect(await read('eventCount')).toBe(id + 1);
    }
    expect(proxy.seen('INSERT').map(({ search }) => search.get('async_insert'))).toEqual(Array(6).fill('0'));
    await watching.until(({ data }) => data.eventCount === 6);
    await client.close();
  });

  it('has reached, once, what lies behind a Distributed table and a materialized view', async () => {
    expect(await read('total')).toBe(0);
    for (const [field, key, total] of [
      ['spread', 'a', 2],
      ['spread', 'a', 2],
      ['spread', undefined, 4],
      ['source', 'a', 6],
      ['source', 'a', 6],
      ['source', 'b', 8],
    ] as const) {
      expect(await add(field, [{ id: 1 }, { id: 2 }], key)).toBe(2);
      expect([await read('total'), await count('source')]).toEqual([total, total]);
    }
  });

  it('of no rows asks nothing of ClickHouse', async () => {
    expect(await add('events', [])).toBe(0);
    expect(proxy.seen('INSERT')).toEqual([]);
  });
});

describe('idempotencyKey', () => {
  it.each([1, 5000])('stores %i rows once with a key, and each time without', async (length) => {
    const rows = range(length).map((id) => ({ id }));
    await Promise.all(['a', 'a', 'a', 'b'].map((key) => add('events', rows, key)));
    expect(await count('events')).toBe(2 * length);
    for (const _ of range(2)) await add('events', rows);
    expect(await count('events')).toBe(4 * length);
  });

  it('makes a retry only together with the same rows', async () => {
    for (const rows of [
      [{ id: 1 }],
      [{ id: 2 }],
      [{ id: 1 }, { id: 2 }],
      [{ id: 1, note: '' }],
      [{ id: 1 }],
    ]) {
      expect(await add('events', rows, 'a')).toBe(rows.length);
    }
    expect(await count('events')).toBe(5);
  });

  it('outlives a schema whose input has gained a field', async () => {
    const options = { clickhouseUrl: clickhouse.url, jwtSecret: JWT_SECRET };
    const older = await startGateway(SCHEMA.replace('{ id: Int!  note: String }', '{ id: Int! }'), options);
    onTestFinished(older.close);
    await post(older.url, mutation('events'), { rows: [{ id: 1 }], key: 'a' }, { token });
    expect(await count('events')).toBe(1);
    expect([await add('events', [{ id: 1 }], 'a'), await count('events')]).toEqual([1, 1]);
  });

  it("promise 8: is one tenant's own, and outlives the token", async () => {
    await add('owned', [{ id: 1 }], 'a');
    await add('owned', [{ id: 1 }], 'a', await signToken({ sub: 'ann', shop: 2 }));
    await add('owned', [{ id: 1 }], 'a', await signToken({ shop: 1, sub: 'ann', uti: 'renewed' }, 7200));
    expect(await clickhouse.sql('SELECT shop_id FROM owned ORDER BY shop_id')).toBe('1\n2');
  });

  it('may not be empty, as an unset variable would make it', async () => {
    expect(await add('events', [{ id: 1 }], '')).toMatchObject({ code: 'BAD_USER_INPUT' });
  });
});

describe('many small mutations at once', () => {
  async function addOneEach(length: number, keyOf: (id: number) => string | undefined) {
    const clients = range(10).map(() => wsClient(gateway.url, { token }));
    const sent = range(length).map((id) =>
      clients[id % 10]?.subscribe(mutation('events'), { rows: [{ id }], key: keyOf(id) }),
    );
    await until(() => sent.every((operation) => operation?.ended), 50_000);
    await Promise.all(clients.map((client) => client.close()));
    expect(sent.map((operation) => operation?.last)).toEqual(Array(length).fill({ data: { events: 1 } }));
    expect(await clickhouse.sql('SELECT count(), uniqExact(id) FROM events')).toBe(`${length}\t${length}`);
  }

  it('1,000 without keys share inserts, and each row is stored once', async () => {
    await addOneEach(1000, () => undefined);
    expect(proxy.seen('INSERT').length).toBeLessThan(500);
  });

  it('those with keys wait for merges rather than fail with "too many parts"', async () => {
    await clickhouse.sql('SYSTEM STOP MERGES events');
    const adding = addOneEach(200, (id) => `key ${id}`);
    await until(() => gateway.metric('livehouse_query_failures_total{view="events",fault="server"}'));
    await clickhouse.sql('SYSTEM START MERGES events');
    await adding;
  });

  it.each([undefined, 'key'])(
    'promise 8: a row that the table refuses fails alone (key: %s)',
    async (key) => {
      const outcomes = await Promise.all(
        range(30).map((n) => add('events', [{ id: 13_000 + n }], key && `${key} ${n}`)),
      );
      expect(outcomes).toEqual(
        range(30).map((n) => (n === 13 ? expect.objectContaining({ code: 'QUERY_FAILED' }) : 1)),
      );
      expect(await count('events')).toBe(29);
    },
  );

  it("promise 8: a row that a materialized view refuses fails no other tenant's", async () => {
    const tokens = await Promise.all(range(30).map((shop) => signToken({ shop })));
    const outcomes = await Promise.all(tokens.map((as, id) => add('source', [{ id }], undefined, as)));
    expect(outcomes.filter((outcome) => outcome !== 1)).toMatchObject([{ code: 'QUERY_FAILED' }]);
    expect(await clickhouse.sql('SELECT sum(total) FROM tally')).toBe('29');
  });
});

// Each is little as text, but much as objects.
it.each([
  ['many rows', range(5000).map((id) => ({ id: String(id) }))],
  ['a long list', [{ id: '1', extra: { list: Array(20_000).fill([]) } }]],
])("promise 7: takes %s beyond a client's share of memory, then only the rows of others", async (_, rows) => {
  const options = { clickhouseUrl: proxy.url, jwtSecret: JWT_SECRET, clientBytes: '1mb' };
  const tight = await startGateway(SCHEMA, options);
  onTestFinished(tight.close);
  const send = async (field: keyof typeof INPUTS, sent: object[], as = token) => {
    const { data, errors } = await post(tight.url, mutation(field), { rows: sent }, { token: as });
    return data?.[field] ?? errors[0].extensions.code;
  };
  const large = 'INSERT INTO `default`.`exact`';
  let mayEnd = false;
  proxy.beforeResponse(async ({ sql }) => void (await until(() => mayEnd || !sql.includes(large))));
  const waiting = send('exact', rows);
  await until(() => proxy.seen(large).length === 1);
  expect(await send('events', [{ id: 1 }])).toBe('RATE_LIMITED');
  expect(await send('events', [{ id: 1 }], await signToken({ sub: 'bob' }))).toBe(1);
  mayEnd = true;
  expect([await waiting, await send('events', [{ id: 1 }]), await count('events')]).toEqual([
    rows.length,
    1,
    2,
  ]);
});

describe('an insert whose answer is lost', () => {
  const loseAnswers = (times: number) =>
    proxy.beforeResponse(({ sql }) =>
      sql.includes('INSERT') && proxy.seen('INSERT').length <= times ? { status: 502, body: '' } : undefined,
    );

  it('is retried where it is deduplicated', async () => {
    loseAnswers(2);
    expect(await add('events', [{ id: 1, note: 'a' }, { id: 2 }])).toBe(2);
    expect([await count('events'), proxy.seen('INSERT').length]).toEqual([2, 3]);
  });

  it('is not retried elsewhere, and the client is told that it may have been stored', async () => {
    loseAnswers(1);
    expect(await add('plain', [{ id: 1 }])).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('may have been stored'),
    });
    expect([await count('plain'), proxy.seen('INSERT').length]).toEqual([1, 1]);
  });

  it('promise 9: is written again if ClickHouse kept its token but not its rows', async () => {
    proxy.beforeResponse(async ({ sql }) => {
      if (!sql.includes('INSERT') || proxy.seen('INSERT').length > 1) return;
      // This leaves the table as a crash between the two would.
      await clickhouse.sql('ALTER TABLE exact DELETE WHERE id = 2 SETTINGS mutations_sync = 1');
      return { status: 502, body: '' };
    });
    const rest = {
      at: '1965-03-04T05:06:07Z',
      remark: null,
      payWay: 'CARD',
      place: { cityName: 'a', zip: 1 },
    };
    const rows = ['1', '2'].map((id) => ({ id, ...rest }));
    for (const _ of range(2)) {
      expect(await add('exact', rows, 'a')).toBe(2);
      expect(await clickhouse.sql('SELECT id FROM exact ORDER BY id')).toBe('1\n2');
    }
  });
});
