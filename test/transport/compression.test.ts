import { once } from 'node:events';
import { createServer } from 'node:http';
import { constants, deflateRawSync } from 'node:zlib';
import * as fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Receiver, Sender } from 'ws';
import { FrameMarker } from '../../src/transport/compression.ts';
import { post } from '../support/clients.ts';
import { rawSocket } from '../support/raw-socket.ts';
import { range, serve, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse('CREATE TABLE t (n UInt32) ENGINE = Memory');
const SCHEMA = `
  type Row { n: Int!  name: String! }
  type Subscription {
    rows(count: Int!): [Row!]! @live(sql: "SELECT toUInt32(number) AS n, concat('店 ', n) AS name FROM numbers({count:UInt32})")
    count: Int! @live(sql: "SELECT count() FROM t")
  }`;
/** As a browser does, it compresses even its shortest messages. */
const LIKE_A_BROWSER = { perMessageDeflate: { threshold: 0 } };

async function connect(url: string, options: object = LIKE_A_BROWSER) {
  const client = await rawSocket(url, options);
  onTestFinished(() => client.socket.terminate());
  return client;
}

/** Subscribes to so many rows, checks them, and gives their size on the wire over that of their JSON. */
async function shareOnWire({ socket, subscribe, messages }, count: number, id = '1') {
  const before = socket._socket.bytesRead;
  subscribe(`subscription { rows(count: ${count}) { n name } }`, id);
  const message = await until(() => messages.find((one) => one.id === id));
  expect(message.payload.data.rows).toEqual(range(count).map((n) => ({ n, name: `店 ${n}` })));
  return (socket._socket.bytesRead - before) / Buffer.byteLength(JSON.stringify(message));
}

describe('permessage-deflate', () => {
  test.each([120, 1000, 30_000])('%i rows reach each client compressed, under its own id', async (count) => {
    const { url } = await serve(clickhouse, SCHEMA);
    const [one, other, plain] = await Promise.all([
      connect(url),
      connect(url),
      connect(url, { perMessageDeflate: false }),
    ]);
    expect(await shareOnWire(one, count)).toBeLessThan(0.3);
    expect(await shareOnWire(plain, count)).toBeGreaterThan(1);
    expect(await shareOnWire(other, count, '"é'.repeat(20))).toBeLessThan(0.3);
    expect(await shareOnWire(one, count, 'again')).toBeLessThan(0.3);
  });

  test.each([
    ['a small message', 20, {}, LIKE_A_BROWSER],
    ['the setting is off', 120, { compression: false }, LIKE_A_BROWSER],
    ['the client has a small window', 120, {}, { perMessageDeflate: { serverMaxWindowBits: 10 } }],
  ])('is not used for %s', async (_, count, settings, options) => {
    const { url } = await serve(clickhouse, SCHEMA, settings);
    expect(await shareOnWire(await connect(url, options), count)).toBeGreaterThan(1);
  });

  test("a client's messages are read in order, whether compressed, plain, binary or in fragments", async () => {
    const { socket, messages } = await connect((await serve(clickhouse, SCHEMA)).url);
    for (const n of range(60)) {
      const text = JSON.stringify({ type: 'ping', payload: { n } }).padEnd(n % 7 ? 0 : 100_000);
      const options = { compress: n % 3 > 0, binary: n % 4 === 0 };
      if (n % 5 === 0) socket.send(text.slice(0, 9), { ...options, fin: false });
      socket.ping();
      socket.send(text.slice(n % 5 === 0 ? 9 : 0), options);
    }
    await until(() => messages.length === 60);
    // A large ping is answered without its payload.
    expect(messages.map(({ payload }) => payload?.n)).toEqual(range(60).map((n) => (n % 7 ? n : undefined)));
  });

  test.each([
    ['connection_init', false, 32 * 1024],
    ['a later message', true, 4 * 2 ** 20],
  ])('promise 7: %s is limited by its inflated size', async (_, initialise, limit) => {
    const { url } = await serve(clickhouse, SCHEMA);
    const text = JSON.stringify({ type: initialise ? 'ping' : 'connection_init' });
    const [fits, tooLarge] = await Promise.all(
      range(2).map(() => connect(url, { ...LIKE_A_BROWSER, initialise })),
    );
    fits.socket.send(text.padEnd(limit));
    tooLarge.socket.send(text.padEnd(limit + 1));
    await until(() => fits.messages.length === 1);
    expect(await tooLarge.closed).toBe(1009);
  });

  test('promise 7: unfinished messages stay compressed, and a damaged one closes its socket', async () => {
    const gateway = await serve(clickhouse, SCHEMA);
    const frame = (bytes: Buffer, fin: boolean) =>
      Buffer.concat(Sender.frame(bytes, { fin, opcode: 1, mask: true, readOnly: true, rsv1: true }));
    const spaces = deflateRawSync(' '.repeat(4 * 2 ** 20), { finishFlush: constants.Z_SYNC_FLUSH });
    const clients = await Promise.all(range(50).map(() => connect(gateway.url)));
    const before = process.memoryUsage().arrayBuffers;
    for (const { socket } of clients) socket._socket.write(frame(spaces, false));
    const damaged = await connect(gateway.url);
    damaged.socket._socket.write(frame(Buffer.from([255, 255, 255]), true));
    expect(await damaged.closed).toBe(4400);
    expect((await post(gateway.url, '{ count }')).errors).toBeUndefined();
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(20 * 2 ** 20);
  });

  test('frames are marked rightly wherever the input is cut', async () => {
    const frames = fc.record({
      length: fc.constantFrom(0, 1, 125, 126, 300, 70_000),
      rsv1: fc.boolean(),
      opcode: fc.constantFrom(1, 2),
    });
    const property = fc.property(fc.array(frames), fc.array(fc.integer({ min: 1, max: 9 })), (all, sizes) => {
      const seen = [];
      const receiver = new Receiver({ isServer: true });
      receiver.on('message', (bytes, isBinary) => seen.push([bytes.toString(), isBinary]));
      const marker = new FrameMarker();
      for (const { length, ...options } of all) {
        let rest = Buffer.concat(
          Sender.frame(Buffer.alloc(length, 'A'), { ...options, fin: true, mask: true }),
        );
        for (const size of [...sizes, rest.length]) {
          const chunk = rest.subarray(0, size);
          rest = rest.subarray(size);
          marker.mark(chunk);
          if (chunk.length > 0) receiver.write(chunk);
        }
      }
      expect(seen).toEqual(all.map(({ length, rsv1 }) => ['A'.repeat(length), rsv1]));
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

test('what is ready for a socket goes out in one write', async () => {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const gateway = await serve(clickhouse, SCHEMA, { server, onlyAnnounced: true });
  const [[stream], { subscribe, messages }] = await Promise.all([
    once(server, 'connection'),
    connect(gateway.url),
  ]);
  for (const n of range(6)) subscribe(`subscription { panel${n}: count }`, `${n}`);
  await until(() => messages.length === 6);
  const writes = [vi.spyOn(stream, '_write'), vi.spyOn(stream, '_writev')];
  // A pause of the whole process ends a socket's turn early, so it may take a second try.
  for (let count = 1, isOneWrite = false; !isOneWrite; count++) {
    expect(count).toBeLessThan(4);
    for (const spy of writes) spy.mockClear();
    await gateway.insert('t', 'VALUES (1)');
    await until(() => messages.length === 6 * (count + 1));
    expect(messages.slice(-6).map(({ payload }) => payload.data)).toEqual(
      range(6).map((n) => ({ [`panel${n}`]: count })),
    );
    isOneWrite = writes.flatMap(({ mock }) => mock.calls).length === 1;
  }
});
