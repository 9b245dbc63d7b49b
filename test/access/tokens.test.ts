import { once } from 'node:events';
import { createServer } from 'node:http';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, wsClient } from '../support/clients.ts';
import { JWT_SECRET, signToken, startGateway } from '../support/gateway.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `
  interface Costed { cost: Int }
  type Item implements Costed @key(fields: "id") {
    id: Int!
    cost: Int @access(scopes: ["finance"])
    label: String @access(public: true) @lookup(from: "id", to: "id", sql: "SELECT id, label FROM items WHERE id IN {id:Array(UInt32)}")
    owner(shop: Int! @claim(name: "shop")): Owner
      @lookup(from: "id", to: "id", sql: "SELECT id, shop FROM items WHERE id IN {id:Array(UInt32)} AND shop = {shop:UInt32}")
  }
  type Owner {
    shop: Int!
    labels: [String!]! @lookup(from: "shop", to: "shop", sql: "SELECT shop, label FROM items WHERE shop IN {shop:Array(UInt32)}")
  }
  type Subscription {
    items: [Item!]! @access(public: true) @live(key: ["cost"], sql: "SELECT id, cost FROM items ORDER BY id")
    members: Int! @live(sql: "SELECT 1")
    nested(id: BigInt! @claim(name: "org.id")): BigInt! @live(sql: "SELECT {id:UInt64}")
    namespaced(ids: [Int!]! @claim(name: "https://app.example/shops")): [Int!]! @live(sql: "SELECT arrayJoin({ids:Array(UInt32)})")
  }`;

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let gateway: Awaited<ReturnType<typeof startGateway>>;

async function codeOf(url, query, token?) {
  const { errors } = await post(url, query, {}, { token });
  return errors?.[0].extensions.code ?? 'ok';
}

async function another(options, schema = SCHEMA) {
  const started = await startGateway(schema, { clickhouseUrl: clickhouse.url, ...options });
  onTestFinished(started.close);
  return started;
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql(
    "CREATE TABLE items ENGINE = Memory AS SELECT * FROM values('id UInt32, shop UInt32, cost UInt32, label String', (1, 10, 5, 'tea'), (2, 20, 6, 'rice'))",
  );
  gateway = await startGateway(SCHEMA, { clickhouseUrl: clickhouse.url, jwtSecret: JWT_SECRET });
});
afterAll(async () => {
  await gateway.close();
  await clickhouse.stop();
});

describe('a token', () => {
  test('is refused when forged, unsigned, expired or not yet valid, even for a public field', async () => {
    const forged = await new SignJWT({})
      .setProtectedHeader({ alg: 'HS256' })
      .sign(new TextEncoder().encode('another secret'));
    const bad = [
      forged,
      new UnsecuredJWT({}).encode(),
      await signToken({}, -1),
      await signToken({ nbf: 2 ** 33 }),
      'junk',
    ];
    for (const token of bad)
      expect(await codeOf(gateway.url, '{ items { id } }', token)).toBe('UNAUTHENTICATED');
    const client = wsClient(gateway.url, { token: forged });
    client.subscribe('{ items { id } }');
    await expect.poll(() => client.closeCodes).toEqual([4403]);
    expect(JSON.stringify(gateway.logs)).not.toContain(forged);
  });

  test("is taken a little early, as the issuer's clock may be ahead", async () => {
    const token = await signToken({ nbf: Math.ceil(Date.now() / 1000) + 30 });
    expect(await codeOf(gateway.url, '{ members }', token)).toBe('ok');
  });

  test.each([
    'authorization',
    'Authorization',
    'token',
    'connectionParams.token',
    'headers.Authorization',
    'the header',
  ])('reaches a WebSocket in %s', async (place) => {
    const token = await signToken({});
    const headers = place === 'the header' ? { authorization: `bearer ${token}` } : {};
    const socket = new WebSocket(gateway.url, 'graphql-transport-ws', { headers });
    const exchange = async (message) => {
      socket.send(JSON.stringify(message));
      return JSON.parse((await once(socket, 'message'))[0]);
    };
    await once(socket, 'open');
    await exchange({
      type: 'connection_init',
      payload: place.split('.').reduceRight((inner, key) => ({ [key]: inner }), token),
    });
    const { payload } = await exchange({ id: '"1"', type: 'subscribe', payload: { query: '{ members }' } });
    expect(payload.data).toEqual({ members: 1 });
    socket.close();
  });

  test('must name the issuer and audience, where those are set', async () => {
    const { url } = await another({ jwtSecret: JWT_SECRET, jwtIssuer: 'us', jwtAudience: 'livehouse' });
    const codes = [{ iss: 'us', aud: 'livehouse' }, { iss: 'them', aud: 'livehouse' }, { iss: 'us' }].map(
      async (claims) => codeOf(url, '{ members }', await signToken(claims)),
    );
    expect(await Promise.all(codes)).toEqual(['ok', 'UNAUTHENTICATED', 'UNAUTHENTICATED']);
  });

  test('is checked against a key set, which may be down at first and may rotate', async () => {
    const pairs = { old: await generateKeyPair('ES256'), new: await generateKeyPair('RS256') };
    const sign = (kid, alg) => new SignJWT({}).setProtectedHeader({ alg, kid }).sign(pairs[kid].privateKey);
    let published: keyof typeof pairs | undefined;
    const server = createServer(async (_, response) => {
      if (!published) return response.writeHead(500).end();
      response.end(
        JSON.stringify({ keys: [{ ...(await exportJWK(pairs[published].publicKey)), kid: published }] }),
      );
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const jwksUrl = `http://127.0.0.1:${server.address().port}/keys`;
    const { url } = await another({ jwksUrl, jwtAudience: 'any' });
    const ask = async (token) => codeOf(url, '{ members }', await token);

    expect(await ask(sign('old', 'ES256'))).toBe('UNAVAILABLE');
    published = 'old';
    expect(await ask(sign('old', 'ES256'))).toBe('ok');
    expect(await ask(sign('new', 'RS256'))).toBe('UNAUTHENTICATED');
    expect(await ask(signToken({}))).toBe('UNAUTHENTICATED');
    published = 'new';
    await until(async () => (await ask(sign('new', 'RS256'))) === 'ok');
    expect(await ask(sign('old', 'ES256'))).toBe('UNAUTHENTICATED');
  });

  test('promise 8: from a key set must be for this application, so an audience is required', async () => {
    const { privateKey, publicKey } = await generateKeyPair('ES256');
    const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
    const server = createServer((_, response) => response.end(keys));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const jwksUrl = `http://127.0.0.1:${server.address().port}/keys`;
    const codes = async (jwtAudience) => {
      const { url } = await another({ jwksUrl, jwtAudience });
      const sign = (aud) => new SignJWT({ aud }).setProtectedHeader({ alg: 'ES256' }).sign(privateKey);
      return Promise.all(
        ['ours', 'theirs', undefined].map(async (aud) => codeOf(url, '{ members }', await sign(aud))),
      );
    };

    for (const none of [undefined, ''])
      await expect(codes(none)).rejects.toThrow(/LIVEHOUSE_JWT_AUDIENCE.*"any"/);
    expect(await codes('ours')).toEqual(['ok', 'UNAUTHENTICATED', 'UNAUTHENTICATED']);
    expect(await codes('any')).toEqual(['ok', 'ok', 'ok']);
  });
});

describe('a claim', () => {
  const ask = async (query, claims) => post(gateway.url, query, {}, { token: await signToken(claims) });

  test('is found by a dotted path, or by a name with dots', async () => {
    const claims = { org: { id: '18446744073709551615' }, 'https://app.example/shops': [1, 2] };
    expect((await ask('{ nested namespaced }', claims)).data).toEqual({
      nested: '18446744073709551615',
      namespaced: [1, 2],
    });
  });

  test('that JSON may have rounded is refused', async () => {
    expect((await ask('{ nested }', { org: { id: 2 ** 53 } })).errors[0].extensions.code).toBe('FORBIDDEN');
  });

  test('cannot be given by the client', async () => {
    expect((await ask('{ nested(id: 1) }', { org: { id: 2 } })).errors[0].message).toMatch(
      /Unknown argument "id"/,
    );
  });

  test('binds a lookup', async () => {
    const owners = async (shop) =>
      (await ask('{ items { owner { labels } } }', { shop })).data.items.map(({ owner }) => owner);
    expect(await owners(10)).toEqual([{ labels: ['tea'] }, null]);
    expect(await owners(20)).toEqual([null, { labels: ['rice'] }]);
  });
});

describe('access', () => {
  const entity = (selection, more = '') =>
    `{ _entities(representations: [{ __typename: "Item", id: 1 ${more} }]) { ... on Item { ${selection} } } }`;

  test.each([
    ['{ items { id label } }', undefined, 'ok'],
    ['{ __schema { queryType { name } } _service { sdl } }', undefined, 'ok'],
    ['{ items { id } members }', undefined, 'UNAUTHENTICATED'],
    ['{ ...F } fragment F on Query { m: members }', undefined, 'UNAUTHENTICATED'],
    ['{ items { owner { shop } } }', undefined, 'UNAUTHENTICATED'],
    ['{ items { cost } }', {}, 'FORBIDDEN'],
    ['{ items { ... on Costed { cost } } }', {}, 'FORBIDDEN'],
    ['{ items { cost } }', { scope: 'read finance' }, 'ok'],
    ['{ items { cost } }', { scp: ['finance'] }, 'ok'],
    ['{ items { cost } }', { scope: 'financed' }, 'FORBIDDEN'],
    ['subscription { itemsUpdates { order { cost } } }', {}, 'FORBIDDEN'],
    [entity('label'), undefined, 'ok'],
    [entity('owner { shop }'), undefined, 'UNAUTHENTICATED'],
    [entity('owner { shop }'), {}, 'FORBIDDEN'],
    [entity('cost'), {}, 'FORBIDDEN'],
  ])('%s with the claims %o: %s', async (query, claims, expected) => {
    const client = wsClient(gateway.url, { token: claims && (await signToken(claims)) });
    expect((await client.subscribe(query).next()).errors?.[0].extensions.code ?? 'ok').toBe(expected);
    await client.close();
  });

  test("promise 8: a representation cannot bring its own matches, to reach another tenant's", async () => {
    const query =
      'query ($r: [_Any!]!) { _entities(representations: $r) { ... on Item { owner { labels } } } }';
    const forged = { __typename: 'Item', id: 1, owner: { shop: 10 }, 'owner({})': { shop: 10 } };
    const { data } = await post(
      gateway.url,
      query,
      { r: [forged] },
      { token: await signToken({ shop: 20 }) },
    );
    expect(data._entities).toEqual([{ owner: null }]);
  });

  test('the schema needs a token when nothing in it is public', async () => {
    const { url } = await another(
      { jwtSecret: JWT_SECRET },
      'type Subscription { n: Int @live(sql: "SELECT 1") }',
    );
    expect(await codeOf(url, '{ __schema { types { name } } }')).toBe('UNAUTHENTICATED');
    expect(await codeOf(url, '{ _service { sdl } }')).toBe('UNAUTHENTICATED');
    // The error would suggest the field's name.
    expect(await codeOf(url, '{ N }')).toBe('UNAUTHENTICATED');
    expect(await codeOf(url, '{ N }', await signToken({}))).toBe('GRAPHQL_VALIDATION_FAILED');
    expect(await codeOf(url, '{ _service { sdl } }', await signToken({}))).toBe('ok');
  });

  test('a schema with claims or scopes does not start without a key', async () => {
    await expect(another({})).rejects.toThrow(
      /views.graphql:5: @access needs .*\n.*LIVEHOUSE_JWT_SECRET.*\n.*:7: @claim needs/,
    );
  });
});
