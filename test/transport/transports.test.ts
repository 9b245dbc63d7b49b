import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, TRANSPORTS, wsClient } from '../support/clients.ts';
import { JWT_SECRET, signToken, startGateway } from '../support/gateway.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `
  type Note { id: Int! text: String }
  type Strict { text: String! }
  type Subscription {
    notes(from: Int! = 0 @range(min: 0)): [Note!]! @access(public: true)
      @live(throttle: "0ms", sql: "SELECT id, text FROM notes WHERE id >= {from:UInt32} ORDER BY id")
    gated: Int! @access(public: true)
      @live(sql: "SELECT count() + throwIf(count() = 0, 'secret cause') FROM notes")
    mine(id: Int! @claim(name: "note")): String @live(sql: "SELECT any(text) FROM notes WHERE id = {id:UInt32}")
    audit: Int! @access(scopes: ["audit"]) @live(sql: "SELECT count() FROM notes")
    members: Int! @live(sql: "SELECT count() FROM notes")
  }`;

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let gateway: Awaited<ReturnType<typeof startGateway>>;
const start = (options = {}) =>
  startGateway(SCHEMA, { clickhouseUrl: clickhouse.url, jwtSecret: JWT_SECRET, ...options });
const subscribers = () => gateway.metric('livehouse_subscribers');

async function add(id: number, text: string) {
  await clickhouse.insert('INSERT INTO notes FORMAT JSONEachRow', JSON.stringify({ id, text }));
  await gateway.notify('notes');
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql('CREATE TABLE notes (id UInt32, text Nullable(String)) ENGINE = Memory');
});
beforeEach(async () => {
  await clickhouse.sql('TRUNCATE TABLE notes');
  gateway = await start();
});
afterEach(() => gateway.close());
afterAll(() => clickhouse.stop());

describe.each(Object.entries(TRANSPORTS))('over %s', (transport, connect) => {
  const clients: { close(): Promise<void> }[] = [];
  function client(options = {}) {
    const made = connect(gateway.url, options);
    clients.push(made);
    return made;
  }
  afterEach(() => Promise.all(clients.splice(0).map((one) => one.close())));

  test('a subscriber gets the current result, then each new one', async () => {
    const notes = client().subscribe('subscription { notes { id } }');
    expect(await notes.next()).toEqual({
      data: { notes: [] },
      extensions: { live: { version: 1, stale: false, asOf: expect.stringMatching(/^\d{4}-.*Z$/) } },
    });
    await add(1, 'a');
    expect(await notes.next()).toMatchObject({
      data: { notes: [{ id: 1 }] },
      extensions: { live: { version: 2 } },
    });
  });

  test('vUpdates carries the same in a typed envelope', async () => {
    await add(1, 'a');
    const { data, extensions } = await client()
      .subscribe('subscription { notesUpdates { version stale asOf data { id } } }')
      .next();
    expect(data.notesUpdates).toEqual({ ...extensions.live, data: [{ id: 1 }] });
  });

  test('promise 9: text arrives as it is, at every size of frame', async () => {
    const notes = client().subscribe('subscription { notes { text } }');
    const texts = ['\r\n--graphql--\n\ndata: 双十一 😀 "\\\u2028', 'é'.repeat(3000), '数'.repeat(100_000)];
    for (const [id, text] of texts.entries()) {
      await add(id, text);
      const { data } = await notes.until((result) => result.data.notes.length === id + 1);
      expect(data.notes[id].text).toBe(text);
    }
  });

  test('leaving gives up the subscription', async () => {
    const notes = client().subscribe('subscription { notes { id } }');
    await notes.next();
    expect(await subscribers()).toBe(1);
    notes.stop();
    await expect.poll(subscribers).toBe(0);
  });

  test.each([
    ['an argument out of range', 'subscription { notes(from: -1) { id } }', {}],
    ['a variable of the wrong type', 'subscription ($n: Int!) { notes(from: $n) { id } }', { n: 'x' }],
  ])('%s is BAD_USER_INPUT, and ends the operation', async (_, query, variables) => {
    const refused = client().subscribe(query, variables);
    await until(() => refused.ended);
    expect(refused.last.errors[0].extensions).toEqual({ code: 'BAD_USER_INPUT' });
  });

  test('a failure without a result gives errors and no cause, then data when there is some', async () => {
    const gated = client().subscribe('subscription { gated }');
    const failed = await gated.next();
    expect(failed.errors).toMatchObject([{ path: ['gated'], extensions: { code: 'QUERY_FAILED' } }]);
    expect(JSON.stringify(failed)).not.toMatch(/secret cause|SELECT|throwIf/);
    expect(JSON.stringify(gateway.logs)).toContain('secret cause');
    await add(1, 'a');
    expect(await gated.next()).toMatchObject({ data: { gated: 1 }, extensions: { live: { version: 1 } } });
  });

  test.each([
    ['members', undefined, 'UNAUTHENTICATED'],
    ['membersUpdates { version }', undefined, 'UNAUTHENTICATED'],
    ['audit', { scope: 'read' }, 'FORBIDDEN'],
    ['auditUpdates { version }', {}, 'FORBIDDEN'],
    ['mine', {}, 'FORBIDDEN'],
    ['mineUpdates { version }', { note: 'one' }, 'FORBIDDEN'],
    ['mine', { note: -1 }, 'FORBIDDEN'],
  ])('%s with the claims %o is %s', async (selection, claims, code) => {
    const token = claims && (await signToken(claims));
    const { errors, data } = await client({ token }).subscribe(`subscription { ${selection} }`).next();
    expect(errors[0].extensions).toEqual({ code });
    expect(data).toBeUndefined();
    expect(await gateway.metric('livehouse_instances')).toBe(0);
  });

  test('promise 8: a claim picks the rows', async () => {
    await add(1, 'first');
    await add(2, 'second');
    const mine = async (note) =>
      (
        await client({ token: await signToken({ note }) })
          .subscribe('subscription { mine }')
          .next()
      ).data.mine;
    expect(await Promise.all([mine(1), mine(2)])).toEqual(['first', 'second']);
  });

  test('no data flows after the token has expired', async () => {
    const members = client({ token: await signToken({}, 3) }).subscribe('subscription { members }');
    await members.next();
    await until(() => members.ended);
    await expect.poll(subscribers).toBe(0);
    await add(1, 'a');
    expect(members.results.flatMap(({ data }) => data ?? [])).toEqual([{ members: 0 }]);
    if (transport === 'WebSocket') expect(members.failure).toMatchObject({ code: 4403 });
    else expect(members.last.errors[0].extensions.code).toBe('UNAUTHENTICATED');
  });

  test('the rate limit counts new instances, and joining one is free', async () => {
    await gateway.close();
    gateway = await start({ rateLimit: '2/m' });
    const first = (from) => client().subscribe(`subscription { notes(from: ${from}) { id } }`).next();
    for (const from of [1, 2, 1, 2]) expect((await first(from)).data).toEqual({ notes: [] });
    const { code, retryAfterMs } = (await first(3)).errors[0].extensions;
    expect(code).toBe('RATE_LIMITED');
    expect(retryAfterMs).toBeGreaterThan(1000);
  });

  test('a page from another origin is refused', async () => {
    const foreign = client({ headers: { origin: 'http://other.example' } }).subscribe(
      'subscription { notes { id } }',
    );
    await until(() => foreign.ended);
    expect(foreign.results.filter(({ data }) => data)).toEqual([]);
    const own = client({ headers: { origin: gateway.origin } }).subscribe('subscription { notes { id } }');
    expect((await own.next()).data).toEqual({ notes: [] });
  });
});

describe.each([['WebSocket'], ['SSE']])('the stock client over %s reconnects', (transport) => {
  test('after a shutdown, and starts with a whole result', async () => {
    const client = TRANSPORTS[transport](gateway.url, { retry: true });
    const notes = client.subscribe('subscription { notes { id } }');
    await notes.next();
    const { port } = new URL(gateway.url);
    await gateway.close();
    await clickhouse.sql("INSERT INTO notes VALUES (1, 'a')");
    gateway = await start({ port });
    if (transport === 'SSE') expect((await notes.next()).errors[0].extensions.code).toBe('UNAVAILABLE');
    expect(await notes.next()).toMatchObject({
      data: { notes: [{ id: 1 }] },
      extensions: { live: { version: 1 } },
    });
    await client.close();
  });

  test('with a new token when the old one expires', async () => {
    const lifetimes = [3, 3600];
    const client = TRANSPORTS[transport](gateway.url, {
      retry: true,
      token: () => signToken({}, lifetimes.shift()),
    });
    const members = client.subscribe('subscription { members }');
    await until(() => lifetimes.length === 0);
    await add(1, 'a');
    await members.until(({ data }) => data?.members === 1);
    expect(members.ended).toBe(false);
    await client.close();
  });
});

test('one failing operation leaves the others on its socket running', async () => {
  const client = wsClient(gateway.url);
  const notes = client.subscribe('subscription { notes { id } }');
  await notes.next();
  for (const bad of [
    'subscription { nope }',
    '{{',
    'subscription { notes(from: -1) { id } }',
    '{ members }',
    'query a { gated } query b { gated }',
  ]) {
    expect((await client.subscribe(bad).next()).errors).toHaveLength(1);
  }
  await add(1, 'a');
  expect((await notes.next()).data).toEqual({ notes: [{ id: 1 }] });
  expect((await client.subscribe('{ notes { id } }').next()).data).toEqual({ notes: [{ id: 1 }] });
  expect(client.closeCodes).toEqual([]);
  await client.close();
});

test("a syntax error has its code, and a skipped root field is the client's mistake", async () => {
  const client = wsClient(gateway.url);
  expect((await client.subscribe('{{').next()).errors[0].extensions.code).toBe('GRAPHQL_PARSE_FAILED');
  expect((await client.subscribe('subscription { gated @skip(if: true) }').next()).errors).toHaveLength(1);
  expect(gateway.logs.filter(({ msg }) => msg === 'unexpected error')).toEqual([]);
  await client.close();
});

test('over HTTP, a refusal has its status', async () => {
  await gateway.close();
  gateway = await start({ rateLimit: '1/m' });
  expect((await post(gateway.url, '{ members }')).response.status).toBe(401);
  expect((await post(gateway.url, '{ audit }', {}, { token: await signToken({}) })).response.status).toBe(
    403,
  );
  expect((await post(gateway.url, '{ notes { id } }')).response.status).toBe(200);
  const { response, errors } = await post(gateway.url, '{ notes(from: 1) { id } }');
  expect(response.status).toBe(429);
  expect(Number(response.headers.get('retry-after'))).toBe(
    Math.ceil(errors[0].extensions.retryAfterMs / 1000),
  );
});

test('a subscription that cannot be streamed is refused, and leaves nothing behind', async () => {
  const response = await fetch(`${gateway.url}?query=subscription{notes{id}}`, {
    headers: { accept: 'application/json' },
  });
  expect(response.status).toBe(406);
  await expect.poll(subscribers).toBe(0);
});

test('only a listed origin gets CORS headers, on streams too', async () => {
  await gateway.close();
  gateway = await start({ corsOrigin: 'https://App.example/' });
  const from = (origin) => fetch(`${gateway.url}?query=subscription{notes{id}}`, { headers: { origin } });
  const allowed = await from('https://app.example');
  expect(allowed.headers.get('access-control-allow-origin')).toBe('https://app.example');
  expect(allowed.headers.get('x-accel-buffering')).toBe('no');
  await allowed.body?.cancel();
  const refused = await from('https://app.example.other.example');
  expect([refused.status, refused.headers.get('access-control-allow-origin')]).toEqual([403, null]);
});
