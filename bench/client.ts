// The load client. It reads raw sockets, because a stock client would cost more than the servers it measures.
import { randomUUID } from 'node:crypto';
import { connect } from 'node:net';
import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';

export type Transport = 'websocket' | 'sse' | 'multipart' | 'http';

export interface Operation {
  readonly transport: Transport;
  /** Several share one WebSocket. */
  readonly query: string | readonly string[];
  /** Offers `permessage-deflate`, and then compresses its own messages too, as browsers do. */
  readonly compresses?: boolean;
  readonly variables?: object;
  readonly token?: string;
}

export interface Connection {
  /** Resolves once the server has answered the handshake. */
  readonly opened: Promise<void>;
  bytesRead(): number;
  close(): void;
}

/** A parser that pauses until more has arrived. Bytes are held as Latin-1 text, one character each. */
type Reading<T = void> = Generator<void, T>;

class Wire {
  text = '';

  *take(length: number): Reading<string> {
    while (this.text.length < length) yield;
    const taken = this.text.slice(0, length);
    this.text = this.text.slice(length);
    return taken;
  }

  *until(delimiter: string): Reading<string> {
    while (!this.text.includes(delimiter)) yield;
    return yield* this.take(this.text.indexOf(delimiter) + delimiter.length);
  }

  *head(status: number): Reading<string> {
    const head = yield* this.until('\r\n\r\n');
    if (!head.startsWith(`HTTP/1.1 ${status}`)) throw new Error(`Refused: ${head}${this.text}`);
    return head;
  }

  /** Ends with the response, which a stream's never does. */
  *body(head: string, onText: (text: string) => void): Reading {
    const length = /^content-length: (\d+)/im.exec(head)?.[1];
    if (length) return onText(yield* this.take(Number(length)));
    if (!/^transfer-encoding: chunked/im.test(head)) {
      for (;;) onText(yield* this.take(this.text.length || 1));
    }
    for (let size = -1; size !== 0;) {
      size = Number.parseInt(yield* this.until('\r\n'), 16);
      const chunk = yield* this.take(size + 2);
      if (size > 0) onText(chunk.slice(0, size));
    }
  }

  *frame(): Reading<{ opcode: number; isDeflated: boolean; payload: string }> {
    const head = yield* this.take(2);
    let length = head.charCodeAt(1);
    if (length >= 126) {
      const digits = yield* this.take(length === 126 ? 2 : 8);
      length = [...digits].reduce((sum, digit) => sum * 256 + digit.charCodeAt(0), 0);
    }
    const first = head.charCodeAt(0);
    return { opcode: first & 15, isDeflated: (first & DEFLATED) > 0, payload: yield* this.take(length) };
  }
}

const [TEXT, CLOSE, PING, PONG, DEFLATED] = [1, 8, 9, 10, 0x40];
const FLUSH = { finishFlush: constants.Z_SYNC_FLUSH };
const WINDOW_BYTES = 32 * 1024;

/** A client's frame must have a mask; one of zeros leaves the payload as it is. */
function frame(opcode: number, payload: string): string {
  const { length } = payload;
  const size = length < 126 ? [0x80 | length] : [0x80 | 126, length >> 8, length & 255];
  return String.fromCharCode(0x80 | opcode, ...size, 0, 0, 0, 0) + payload;
}

interface Exchange {
  readonly wire: Wire;
  send(text: string): void;
  onOpen(): void;
  onMessage(json: string, id?: string): void;
}

/** Inflates a socket's messages in order. A server may refer to the ones before, unless it has said that it will not. */
function createInflater(hasHistory: boolean): (payload: string) => string {
  let history = '';
  return (payload) => {
    const dictionary = history ? Buffer.from(history, 'latin1') : undefined;
    const bytes = Buffer.from(`${payload}\0\0\xff\xff`, 'latin1');
    const text = inflateRawSync(bytes, { ...FLUSH, dictionary }).toString('latin1');
    if (hasHistory) history = (history + text).slice(-WINDOW_BYTES);
    return text;
  };
}

function* webSocket(
  { query, variables, token, compresses }: Operation,
  { wire, send, onOpen, onMessage }: Exchange,
): Reading {
  send(
    'GET /graphql HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n' +
      'Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: bGl2ZWhvdXNlLWJlbmNoIQ==\r\n' +
      (compresses ? 'Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\n' : '') +
      'Sec-WebSocket-Protocol: graphql-transport-ws\r\n\r\n',
  );
  const head = yield* wire.head(101);
  const inflate = createInflater(!head.includes('server_no_context_takeover'));
  const textFrame = (message: object): string =>
    head.includes('permessage-deflate')
      ? frame(TEXT | DEFLATED, deflateRawSync(JSON.stringify(message), FLUSH).toString('latin1').slice(0, -4))
      : frame(TEXT, JSON.stringify(message));
  send(textFrame({ type: 'connection_init', payload: { token } }));
  // Like the stock client's, each id is unique: no server can reuse a whole frame for its next subscriber.
  const id = randomUUID().slice(0, -1);
  for (let acknowledged = false; ;) {
    const { opcode, isDeflated, payload } = yield* wire.frame();
    const text = isDeflated ? inflate(payload) : payload;
    if (opcode === CLOSE) throw new Error(`The server closed a WebSocket: ${payload.slice(2)}`);
    if (opcode === PING) send(frame(PONG, payload));
    else if (acknowledged) onMessage(text, id);
    else {
      acknowledged = true;
      for (const [at, one] of [query].flat().entries())
        send(textFrame({ id: id + at, type: 'subscribe', payload: { query: one, variables } }));
      onOpen();
    }
  }
}

function post({ query, variables, token }: Operation, accept: string): string {
  const body = JSON.stringify({ query, variables });
  return (
    `POST /graphql HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: ${accept}\r\nContent-Type: application/json\r\n` +
    `${token ? `Authorization: Bearer ${token}\r\n` : ''}Content-Length: ${body.length}\r\n\r\n${body}`
  );
}

function stream(accept: string, delimiter: string): typeof webSocket {
  return function* (operation, { wire, send, onOpen, onMessage }) {
    send(post(operation, accept));
    const head = yield* wire.head(200);
    onOpen();
    let unfinished = '';
    yield* wire.body(head, (text) => {
      const parts = (unfinished + text).split(delimiter);
      unfinished = parts.pop() as string;
      // Heartbeats hold no JSON, or an empty object.
      for (const part of parts) if (part.includes('{"')) onMessage(part.slice(part.indexOf('{"')));
    });
    throw new Error('The server ended a stream');
  };
}

/** Asks again as soon as it has an answer. */
function* requests(operation: Operation, { wire, send, onOpen, onMessage }: Exchange): Reading {
  const request = post(operation, 'application/json');
  for (onOpen(); ;) {
    send(request);
    let body = '';
    yield* wire.body(yield* wire.head(200), (text) => {
      body += text;
    });
    onMessage(body);
  }
}

const PROTOCOLS = {
  websocket: webSocket,
  sse: stream('text/event-stream', '\n\n'),
  multipart: stream('multipart/mixed;subscriptionSpec="1.0"', '\r\n--graphql'),
  http: requests,
};

const buffer = Buffer.allocUnsafe(256 * 1024);

/** Any fault is thrown uncaught and ends the run: figures from a server that drops clients mean nothing. */
export function open(port: number, operation: Operation, onMessage: Exchange['onMessage']): Connection {
  const wire = new Wire();
  let reading: Reading;
  const callback = (length: number): boolean => {
    wire.text += buffer.toString('latin1', 0, length);
    reading.next();
    return true;
  };
  const socket = connect({ host: '127.0.0.1', port, noDelay: true, onread: { buffer, callback } });
  socket.on('end', () => socket.destroy(new Error('The server closed a connection')));
  const send = (text: string): boolean => socket.write(text, 'latin1');
  const opened = new Promise<void>((onOpen) => {
    reading = PROTOCOLS[operation.transport](operation, { wire, send, onOpen, onMessage });
    reading.next();
  });
  // A reset leaves no port waiting, so the next crowd finds them all free.
  return { opened, bytesRead: () => socket.bytesRead, close: () => socket.resetAndDestroy() };
}

/** Polls instead of sleeping. On loopback a sender pays for waking its reader, which it would not across a network. */
export function stayAwake(isNeeded: () => boolean): void {
  if (isNeeded()) setImmediate(stayAwake, isNeeded);
}

/** The data in a message of any transport, which must be free of errors and stale results. */
export function dataOf<Data>(json: string): Data {
  const message = JSON.parse(json);
  const { data, errors, extensions } = message.payload ?? message;
  if (!data || errors || extensions?.live?.stale) throw new Error(`Not a good result: ${json.slice(0, 500)}`);
  return data;
}
