import { afterAll, beforeAll, expect, it } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post, TRANSPORTS } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';

const FIELDS =
  'id: BigInt! amount: Decimal! at: DateTime! day: Date! note: String! side: Side! ratio: Float tags: JSON';
const VIEWS = `
  enum Side { BUY @value(is: "买") SELL @value(is: "卖") }
  type Trade { ${FIELDS} }
  type Subscription {
    trades(id: BigInt!, min: Decimal! = 0.000000000000000001, side: Side! = SELL): [Trade!]! @live(sql: """
      SELECT * FROM trades WHERE id = {id:UInt64} AND amount >= {min:Decimal(38, 18)} AND side = {side:String}""")
    largest: Int @live(sql: "SELECT max(id) FROM trades")
    ratios: [Float]! @live(sql: "SELECT arrayJoin([nan, 1 / 0, 0.5])")
    first(limit: Int! @range(min: 1, max: 3)): [Int!]! @live(sql: "SELECT number FROM numbers(9) LIMIT {limit:UInt8}")
  }`;
const INSERT = `input TradeInput { ${FIELDS} } type Mutation { add(rows: [TradeInput!]!): Int! @insert(table: "trades") }`;

const TRADE = {
  id: '18446744073709551615',
  amount: '12345678901234567890.123456789012345678',
  at: '1965-04-25T01:02:03.123456789Z',
  day: '2149-06-06',
  note: 'it\'s \\N\t"华东"\r\n\0😀',
  side: 'SELL',
  ratio: 0.1,
  tags: { a: 1, b: '9007199254740993' },
};
const SELECTION = `{ ${Object.keys(TRADE).join(' ')} }`;

let clickhouse: TestClickHouse;
let gateway: Awaited<ReturnType<typeof startGateway>>;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql(`CREATE TABLE trades (id UInt64, amount Decimal(38, 18), at DateTime64(9, 'Asia/Shanghai'), day Date,
    note String, side Enum8('买' = 1, '卖' = 2), ratio Float32, tags Map(String, UInt64)) ENGINE = MergeTree ORDER BY id`);
  const writer = await startGateway(VIEWS + INSERT, { clickhouseUrl: clickhouse.url });
  const added = await post(writer.url, 'mutation ($rows: [TradeInput!]!) { add(rows: $rows) }', {
    rows: [TRADE],
  });
  await writer.close();
  expect(added).toEqual({ data: { add: 1 } });
  gateway = await startGateway(VIEWS, { clickhouseUrl: clickhouse.readonlyUrl });
});
afterAll(async () => {
  await gateway?.close();
  await clickhouse.stop();
});

it('promise 9: an inserted row is stored as it was sent', async () => {
  expect(await clickhouse.sql("SELECT id, amount, toTimeZone(at, 'UTC'), side, hex(note) FROM trades")).toBe(
    [
      TRADE.id,
      TRADE.amount,
      '1965-04-25 01:02:03.123456789',
      '卖',
      Buffer.from(TRADE.note).toString('hex').toUpperCase(),
    ].join('\t'),
  );
});

it.each(Object.entries(TRANSPORTS))(
  'promise 9: a readonly=1 user serves it unaltered over %s',
  async (_, connect) => {
    const client = connect(gateway.url);
    const operation = client.subscribe(`subscription ($id: BigInt!) { trades(id: $id) ${SELECTION} }`, {
      id: TRADE.id,
    });
    expect((await operation.next()).data).toEqual({ trades: [TRADE] });
    await client.close();
  },
);

it('promise 9: a number literal keeps its last digit', async () => {
  const { data } = await post(
    gateway.url,
    `{ hit: trades(id: ${TRADE.id}, min: ${TRADE.amount}) { id }
       otherId: trades(id: 18446744073709551614) { id }
       higher: trades(id: ${TRADE.id}, min: 12345678901234567890.123456789012345679) { id } }`,
  );
  expect(data).toEqual({ hit: [{ id: TRADE.id }], otherId: [], higher: [] });
});

it.each([
  ['{ trades(id: 18446744073709551616) { id } }', {}],
  ['{ trades(id: 1, min: "0.1234567890123456789") { id } }', {}],
  ['query ($id: BigInt!) { trades(id: $id) { id } }', { id: 2 ** 60 }],
  ['query ($min: Decimal!) { trades(id: 1, min: $min) { id } }', { min: 2 ** 60 }],
  ['{ first(limit: 4) }', {}],
])('promise 9: %s with %j is BAD_USER_INPUT', async (query, variables) => {
  const { errors } = await post(gateway.url, query, variables);
  expect(errors.map(({ extensions }) => extensions.code)).toEqual(['BAD_USER_INPUT']);
});

it('promise 9: NaN is null, and an Int that overflows is an error that quotes no data', async () => {
  const { data, errors } = await post(gateway.url, '{ ratios largest }');
  expect(data).toEqual({ ratios: [null, null, 0.5], largest: null });
  expect(errors).toMatchObject([{ path: ['largest'], extensions: { code: 'QUERY_FAILED' } }]);
  expect(errors[0].message).toMatch(/^\D*fits Int\D*$/);
});
