import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { rawSocket } from '../support/raw-socket.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `
  input Note { text: String! }
  type Query { json(value: JSON): Int }
  type Subscription { notes: [String!]! @live(sql: "SELECT text FROM notes") }
  type Mutation { add(rows: [Note!]!): Int! @insert(table: "notes") }`;

const ADD = 'mutation { add(rows: [{ text: "TEXT" }]) }';
const JSON_TYPE = { 'content-type': 'application/json' };
const FORM_TYPE = { 'content-type': 'application/x-www-form-urlencoded' };
const nested = (depth: number) => '['.repeat(depth) + ']'.repeat(depth);
const withByte = (template: string) => Buffer.from(template.replace('TEXT', 'caf\xe9'), 'latin1');

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let gateway: Awaited<ReturnType<typeof startGateway>>;

async function send({ search = '', headers = {}, body = undefined as string | Buffer | undefined }) {
  const sent = request(`${gateway.url}?${search}`, { method: body ? 'POST' : 'GET', headers });
  const [response] = await once(sent.end(body), 'response');
  return { status: response.statusCode, text: await text(response) };
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql('CREATE TABLE notes (text String) ENGINE = Memory');
  const resolvers = { Query: { json: () => 1 } };
  gateway = await startGateway(SCHEMA, { clickhouseUrl: clickhouse.url, allowAnonymous: true, resolvers });
});
afterEach(() => expect(gateway.logs.filter(({ msg }) => msg === 'unexpected error')).toEqual([]));
afterAll(async () => {
  await gateway.close();
  await clickhouse.stop();
});

const deep = `{"x":${nested(2500)}}`;
const withVariables = (variables: string, query = 'query ($x: JSON) { json(value: $x) }') =>
  `{"query":"${query}","variables":${variables}}`;
const halfPair = withVariables('{"t":"\\ud83d"}', 'mutation ($t: String!) { add(rows: [{ text: $t }]) }');

describe.each([
  'application/json',
  'text/event-stream',
  'multipart/mixed;subscriptionSpec=1.0, application/json',
])('over HTTP that accepts %s', (accept) => {
  test.each([
    [
      'a byte in JSON that is not UTF-8',
      { headers: JSON_TYPE, body: withByte(JSON.stringify({ query: ADD })) },
      /UTF-8/,
    ],
    [
      'one in a document',
      { headers: { 'content-type': 'application/graphql' }, body: withByte(ADD) },
      /UTF-8/,
    ],
    ['one in a form', { headers: FORM_TYPE, body: withByte(`query=${ADD}`) }, /UTF-8/],
    [
      'one that a form encodes',
      { headers: FORM_TYPE, body: `query=${ADD.replace('TEXT', 'caf%E9')}` },
      /UTF-8/,
    ],
    ['one that a URL encodes', { search: 'query={json(value:%22%C3%28%22)}' }, /UTF-8/],
    ['half a surrogate pair', { headers: JSON_TYPE, body: halfPair }, /Unicode/],
    ['a port out of range', { search: 'query={json}', headers: { host: 'localhost:99999' } }, /Host/],
    ['a host that is a URL', { search: 'query={json}', headers: { host: 'localhost/?query=' } }, /Host/],
    ['malformed variables in a URL', { search: 'query={json}&variables={' }, /must be JSON/],
    [
      'malformed extensions in a form',
      { headers: FORM_TYPE, body: 'query={json}&extensions={' },
      /must be JSON/,
    ],
    ['a body that is no object', { headers: JSON_TYPE, body: 'null' }, /object/],
    ['a list for a name', { headers: JSON_TYPE, body: '{"query":"{json}","operationName":[]}' }, /operation/],
    ['deep variables', { headers: JSON_TYPE, body: withVariables(deep) }, /nested/],
    ['deep variables in a URL', { search: `query={json}&variables=${deep}` }, /nested/],
    ['deep extensions', { headers: JSON_TYPE, body: `{"query":"{json}","extensions":${deep}}` }, /nested/],
  ])('%s gets 400', async (_, { headers, ...rest }, cause) => {
    const answer = await send({ ...rest, headers: { accept, ...headers } });
    expect(answer).toEqual({ status: 400, text: expect.stringMatching(cause) });
    expect(answer.text).not.toMatch(/node_modules|\.[jt]s:/);
  });
});

// At 2,000 the parser may run out of stack before the limit is applied.
test.each([
  [200, /nested more than 128 deep/],
  [2000, /nested (more than 128 deep|too deeply)/],
])('a literal that is %i deep is refused like any document over the limits', async (depth, message) => {
  const headers = { ...JSON_TYPE, accept: 'application/graphql-response+json' };
  const answer = await send({ headers, body: `{"query":"{json(value:${nested(depth)})}"}` });
  expect(answer).toEqual({
    status: 400,
    text: expect.stringMatching(message),
  });
});

test('over WebSocket, bad variables end their operation, and bytes that are not UTF-8 close the socket', async () => {
  const { socket, messages } = await rawSocket(gateway.url);
  for (const [id, payload] of [withVariables(deep), halfPair].entries()) {
    socket.send(`{"type":"subscribe","id":"${id}","payload":${payload}}`);
  }
  await until(() => messages.length === 2);
  expect(messages).toMatchObject(
    Array(2).fill({ type: 'error', payload: [{ extensions: { code: 'BAD_USER_INPUT' } }] }),
  );

  const message = withByte(JSON.stringify({ type: 'subscribe', id: '1', payload: { query: ADD } }));
  for (const [binary, code] of [
    [false, 1007],
    [true, 4400],
  ]) {
    const { socket, closed } = await rawSocket(gateway.url);
    socket.send(message, { binary });
    expect(await closed).toBe(code);
  }
  const uninitialised = await rawSocket(gateway.url, { initialise: false });
  uninitialised.socket.send(`{"type":"connection_init","payload":${deep}}`);
  expect(await uninitialised.closed).toBe(4400);
  await expect(rawSocket(gateway.url, { headers: { host: 'localhost:99999' } })).rejects.toThrow('400');
});

test('promise 9: none of that was stored, and good text is, in every kind of body', async () => {
  const query = ADD.replace('TEXT', 'café 数 😀 100%');
  await send({ headers: JSON_TYPE, body: JSON.stringify({ query }) });
  await send({ headers: FORM_TYPE, body: `query=${encodeURIComponent(query)}` });
  await send({ headers: { 'content-type': 'application/graphql' }, body: query });
  expect((await post(gateway.url, '{ notes }')).data.notes).toEqual(Array(3).fill('café 数 😀 100%'));
  expect((await send({ headers: JSON_TYPE, body: withVariables(`{"x":${nested(100)}}`) })).status).toBe(200);
});
