import { describe, expect, onTestFinished, test } from 'vitest';
import { post, watchValue, wsClient } from '../support/clients.ts';
import { JWT_SECRET, signToken, startGateway } from '../support/gateway.ts';
import { problemsOf, range, serve, useClickHouse } from '../support/streams.ts';

const clickhouse = useClickHouse(
  'CREATE TABLE hits (site UInt64, ts DateTime DEFAULT now(), n UInt32) ENGINE = MergeTree ORDER BY site',
  'INSERT INTO hits (site, n) VALUES (1, 10), (2, 20), (3, 30), (9007199254740992, 40)',
);

const AMONG = '@among(claim: "org.sites")';
const SUM = 'SELECT sum(n) FROM hits WHERE site';
const SCHEMA = `
  input Scope { site: Int ${AMONG} }
  input Hit { site: Int ${AMONG}  n: Int! }
  type Row { id: Int!
    n(site: Int! ${AMONG}): Int @lookup(from: "id", to: "id", sql: "SELECT site AS id, n FROM hits WHERE site = {site:UInt64} AND id IN {id:Array(UInt64)}") }
  type Board { n: Int! @live(sql: "${SUM} = {site:UInt64}")  other(site2: Int! ${AMONG}): Int! @live(sql: "${SUM} = {site2:UInt64}") }
  type Subscription {
    one(site: Int! ${AMONG}): Int! @live(sql: "${SUM} = {site:UInt64}")
    wide(site: BigInt! ${AMONG}): Int! @live(sql: "${SUM} = {site:UInt64}")
    named(site: ID! ${AMONG}): Int! @live(sql: "${SUM} = {site:UInt64}")
    many(sites: [Int!] ${AMONG}): Int! @live(sql: "${SUM} IN {sites:Array(UInt64)}")
    nested(scope: Scope): Int! @live(sql: "${SUM} = {scope.site:Nullable(UInt64)} OR {scope.site:Nullable(UInt64)} IS NULL")
    batched(site: Int! ${AMONG}): Int @live(batchBy: "site", sql: "SELECT site, sum(n) FROM hits WHERE site IN {site:Array(UInt64)} GROUP BY site")
    since(at: DateTime! ${AMONG}): Int! @live(sql: "SELECT toUInt32({at:DateTime})")
    claimed(at: DateTime! @claim(name: "org.sites")): Int! @live(sql: "SELECT toUInt32({at:DateTime})")
    rows: [Row!]! @live(sql: "SELECT 1 AS id")
    board(site: Int! ${AMONG}): Board! @board
    log(site: Int! ${AMONG}): [Row!]! @feed(cursor: ["ts", "id"], grace: "1s", sql: "SELECT ts, n AS id FROM hits WHERE site = {site:UInt64}")
  }
  type Mutation { add(rows: [Hit!]!): Int! @insert(table: "hits") }`;

const start = () => serve(clickhouse, SCHEMA, { clickhouseUrl: clickhouse.url, jwtSecret: JWT_SECRET });
const tokenFor = (sites: unknown, sub = 'someone') => signToken({ sub, org: { sites } });
const outcomeOf = ({ data, errors }) => errors?.[0].extensions.code ?? data.value;

async function connect(url: string, sites: unknown, sub?: string) {
  const client = wsClient(url, { token: await tokenFor(sites, sub) });
  onTestFinished(client.close);
  return client;
}

test('the token must allow the value, or every item of a list', async () => {
  const { url } = await start();
  for (const [field, sites, outcome] of [
    ['one(site: 2)', [1, 2], 20],
    ['one(site: 2)', 2, 20],
    ['one(site: 2)', [null, 'x', {}, 2], 20],
    ['one(site: 3)', [1, 2], 'FORBIDDEN'],
    ['one(site: 2)', [], 'FORBIDDEN'],
    ['one(site: 2)', undefined, 'FORBIDDEN'],
    ['one(site: 2)', ['2'], 'FORBIDDEN'],
    ['one(site: 2)', [[2]], 'FORBIDDEN'],
    ['one(site: 1)', '12', 'FORBIDDEN'],
    ['named(site: 2)', ['2'], 20],
    ['named(site: "2")', [2], 20],
    ['wide(site: "9007199254740992")', ['9007199254740992'], 40],
    ['wide(site: "9007199254740992")', [2 ** 53], 'FORBIDDEN'],
    ['many(sites: [1, 2])', [1, 2, 3], 30],
    ['many(sites: [1, 3])', [1, 2], 'FORBIDDEN'],
    ['many', [1], 0],
    ['nested(scope: { site: 1 })', [1], 10],
    ['nested(scope: { site: 2 })', [1], 'FORBIDDEN'],
    ['nested(scope: { site: null })', [1, null], 'FORBIDDEN'],
    ['nested', [1], 'FORBIDDEN'],
    // A time that was cut would be one that the token does not grant.
    ['since(at: "2026-01-01T00:00:00.5Z")', '2026-01-01T00:00:00.5Z', 'BAD_USER_INPUT'],
    ['claimed', '2026-01-01T00:00:00.5Z', 'FORBIDDEN'],
  ]) {
    const result = await post(url, `{ value: ${field} }`, {}, { token: await tokenFor(sites) });
    expect(outcomeOf(result), `${field} with ${JSON.stringify(sites)}`).toEqual(outcome);
  }
});

describe('promise 8: each subscriber is checked on joining, while another has the result', () => {
  test.each([
    'one(site: 1)',
    'oneUpdates(site: 1) { data }',
    'batched(site: 1)',
    'rows { n(site: 1) }',
    'board(site: 1) { n }',
    'board(site: 1) { __typename }',
    'board(site: 2) { other(site2: 1) }',
    'log(site: 1, last: 1) { id }',
  ])('%s', async (field) => {
    const { url } = await start();
    expect((await watchValue(await connect(url, [1, 2]), field)).last.errors).toBeUndefined();
    const refused = await watchValue(await connect(url, [2]), field);
    expect(refused.results.map(outcomeOf)).toEqual(['FORBIDDEN']);
    if (/Updates|log/.test(field)) return;
    expect(outcomeOf(await post(url, `{ value: ${field} }`, {}, { token: await tokenFor([2]) }))).toBe(
      'FORBIDDEN',
    );
  });
});

test('an insert is refused whole if one row is not allowed, or leaves the value out', async () => {
  const { url } = await start();
  const token = await tokenFor([7, 8]);
  const add = async (...sites) =>
    outcomeOf(
      await post(
        url,
        'mutation ($rows: [Hit!]!) { value: add(rows: $rows) }',
        { rows: sites.map((site) => ({ site, n: 1 })) },
        { token },
      ),
    );
  expect([await add(7, 9), await add(7, undefined), await add(7, 8)]).toEqual(['FORBIDDEN', 'FORBIDDEN', 2]);
  expect(await clickhouse.sql('SELECT arraySort(groupArray(site)) FROM hits WHERE n = 1')).toBe('[7,8]');
});

test('promise 4: users with different lists of sites share instances and batches', async () => {
  const gateway = await start();
  const viewers = await Promise.all(
    range(60).map(async (user) => {
      const site = 100 + (user % 3);
      const client = await connect(gateway.url, [site, ...range(user, 1000)], `user ${user}`);
      return Promise.all(
        [`one(site: ${site})`, `batched(site: ${site})`].map((field) => watchValue(client, field)),
      );
    }),
  );
  const before = [await gateway.queries('one'), await gateway.queries('batched')];
  await gateway.insert('hits (site, n)', 'VALUES (100, 5), (101, 5), (102, 5)');
  await Promise.all(viewers.flat().map((viewer) => viewer.shows(5)));
  expect(await gateway.metric('livehouse_instances')).toBe(6);
  expect([
    (await gateway.queries('one')) - before[0],
    (await gateway.queries('batched')) - before[1],
  ]).toEqual([3, 1]);
});

test('it needs a token key, and a place where it means something', async () => {
  await expect(startGateway(SCHEMA, { clickhouseUrl: clickhouse.url })).rejects.toThrow(
    '@among needs verified tokens',
  );
  const problems = await problemsOf(
    clickhouse,
    `input In { n: Int! }  type Query { own(n: Int! ${AMONG}): Int }
    type Subscription { a(n: Int! ${AMONG} @claim(name: "n"), whole: In! ${AMONG}): Int @live(sql: "SELECT 1") }`,
  );
  expect(problems.map(({ message }) => message)).toEqual([
    'Query.own has a @among argument that nothing reads.',
    '"n" has both @claim and @among.',
    '"whole" has @among, but is an input object.',
  ]);
});
