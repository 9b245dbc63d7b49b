// No GraphQL: each result is encoded once, and each subscriber costs one `ws.send`.
import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';
import { port, type Result, watch } from './shops.ts';

let last: { result: Result; bytes: Buffer } | undefined;

/** The peers' message, but with one operation id for everyone, so that the bytes are ready as they are. */
function encode(result: Result): Buffer {
  if (last?.result === result) return last.bytes;
  const data = Array.isArray(result) ? { shops: result } : { shop: result };
  const message = { id: '00000000-0000-0000-0000-000000000000', type: 'next', payload: { data } };
  last = { result, bytes: Buffer.from(JSON.stringify(message)) };
  return last.bytes;
}

const server = createServer((_request, response) => response.end('ok'));
new WebSocketServer({ server }).on('connection', (socket) => {
  socket.on('message', (text) => {
    const { type, payload } = JSON.parse(String(text));
    if (type === 'connection_init') socket.send('{"type":"connection_ack"}');
    if (type !== 'subscribe') return;
    const stop = watch(payload.variables?.id ?? 'all', (result) =>
      socket.send(encode(result), { binary: false }),
    );
    socket.on('close', stop);
  });
});
server.listen(port, '127.0.0.1');
