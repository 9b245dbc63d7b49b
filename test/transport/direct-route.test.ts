import { expect, test } from 'vitest';
import { observeOnly } from '../../src/index.ts';
import { JWT_SECRET, signToken } from '../support/gateway.ts';
import { serve, useClickHouse } from '../support/streams.ts';

const clickhouse = useClickHouse('CREATE TABLE t (n UInt32) ENGINE = Memory');
const SCHEMA = `
  type Row { name: String! }
  input NewRow { n: Int! }
  type Subscription {
    rows(count: Int! @range(min: 0)): [Row!]! @live(sql: "SELECT concat('店 ', toString(number)) AS name FROM numbers({count:UInt32})")
    secret: Int! @access(scopes: ["a"]) @live(sql: "SELECT 1")
    broken: Int! @live(sql: "SELECT intDiv(1, count()) FROM t WHERE n = 0")
  }
  type Mutation { add(rows: [NewRow!]!): Int! @insert(table: "t") }`;
const query = 'query Q($count: Int! = 2) { rows(count: $count) { name } }';

const BODIES = [
  { query },
  { query, variables: { count: 5000 }, operationName: 'Q', extensions: { client: 'x' } },
  { query, variables: null, operationName: null },
  { query, variables: { count: -1 } },
  { query, variables: { count: 'many' } },
  { query, variables: [] },
  { query, operationName: 'Other' },
  { query, unknown: 1 },
  { query, constructor: 1 },
  [{ query }],
  { query: '{ secret }' },
  { query: '{ broken }' },
  { query: '{ a: rows(count: 1) { name } __typename }' },
  { query: '{ nope }' },
  { query: 'mutation { add(rows: [{ n: 1 }]) }' },
  null,
].map((body) => JSON.stringify(body));

const HEADERS = [
  {},
  { accept: 'application/json' },
  { accept: 'application/graphql-response+json,application/json;q=0.9' },
  { accept: 'application/json, application/graphql-response+json' },
  { accept: 'application/json, text/event-stream' },
  { accept: 'application/jsonl' },
  { 'content-type': 'application/json; charset=UTF-8' },
  { 'content-type': 'Application/JSON' },
  { accept: 'application/json;charset=latin1' },
  { accept: 'application/graphql-response+json; charset=utf-8' },
  { accept: 'application/json;q=0.5, application/graphql-response+json' },
  { origin: 'https://app.example' },
  { authorization: 'Bearer bad' },
];

test('a repeated request gets the answer that Yoga would give, and is run once', async () => {
  const settings = {
    clickhouseUrl: clickhouse.url,
    jwtSecret: JWT_SECRET,
    corsOrigin: 'https://app.example',
  };
  const direct = await serve(clickhouse, SCHEMA, settings);
  const throughYoga = await serve(clickhouse, SCHEMA, { ...settings, plugins: [observeOnly({})] });
  const usual = { 'content-type': 'application/json', authorization: `Bearer ${await signToken({})}` };
  let inserts = 0;
  for (const body of [...BODIES, '{"query":', Buffer.from([255])]) {
    for (const more of [{}, ...HEADERS]) {
      const [ours, theirs] = await Promise.all(
        [direct, throughYoga].map(async ({ url }) => {
          const response = await fetch(url, { method: 'POST', headers: { ...usual, ...more }, body });
          const text = (await response.text()).replace(/"asOf":"[^"]*"/, '');
          const headers = [...response.headers].filter(([name]) => !/^(date|retry-after)$/.test(name));
          if (text.includes('"add":1') || (String(body).includes('add(') && response.status === 406))
            inserts++;
          return { status: response.status, headers, text };
        }),
      );
      expect(ours, `${body} ${JSON.stringify(more)}`).toEqual(theirs);
    }
  }
  expect(Number(await clickhouse.sql('SELECT count() FROM t'))).toBe(inserts);
});
