import { once } from 'node:events';
import { WebSocket } from 'ws';

/** A WebSocket that speaks graphql-ws by hand, for what a stock client would not do. Unless told to, it does not compress. */
export async function rawSocket(url: string, { initialise = true, ...options } = {}) {
  const socket = new WebSocket(url, 'graphql-transport-ws', { perMessageDeflate: false, ...options });
  const messages = [];
  const closed = new Promise<number>((resolve) => socket.on('close', resolve));
  socket.on('message', (data) => messages.push(JSON.parse(String(data)))).on('error', () => {});
  const send = (message: object) => socket.send(JSON.stringify(message));
  await once(socket, 'open');
  if (initialise) {
    send({ type: 'connection_init' });
    await Promise.race([once(socket, 'message'), closed]);
    messages.length = 0;
  }
  const subscribe = (query: string, id = '1') => send({ id, type: 'subscribe', payload: { query } });
  return { socket, messages, closed, send, subscribe };
}
