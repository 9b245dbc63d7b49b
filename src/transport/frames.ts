import type { Writable } from 'node:stream';
import { asBytes, type Framing, type Message } from '../delivery/message.ts';
import type { Gatherer } from '../delivery/outlet.ts';
import { deflate, storedBlock } from './compression.ts';

/** The first byte of a final text frame. */
const [PLAIN, DEFLATED] = [0x81, 0xc1];
/** A shorter message fits in one packet anyway. */
const WORTH_DEFLATING = 1024;
/** Node writes a string of up to this length from its stack, which is cheaper than a Buffer or several pieces. */
const FULL_WRITE = 16 * 1024;

const closeEnvelope: Framing = (json) => `${json}}`;
const closeAndDeflate: Framing = (json) => deflate(`${json}}`);

/** The start of an operation's message, up to its payload. */
export function envelopeOf(type: 'next' | 'error', id: string): string {
  return asBytes(`{"id":${JSON.stringify(id)},"type":"${type}","payload":`);
}

function headerOf(kind: number, length: number): string {
  if (length < 126) return String.fromCharCode(kind, length);
  if (length < 65_536) return String.fromCharCode(kind, 126, length >> 8, length & 255);
  const header = Buffer.from([kind, 127, 0, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(length, 6);
  return header.toString('latin1');
}

/** Writes a WebSocket's text frames. `ws` writes its own frames whole and at once, so ours cannot land inside one. */
export class FrameWriter implements Gatherer {
  /** The frames that `gather` has yet to write, as `asBytes` gives them. */
  #gathered: string | undefined;

  constructor(
    private readonly socket: Writable,
    private readonly mayDeflate: boolean,
  ) {}

  gather(write: () => void): void {
    this.#gathered = '';
    try {
      write();
    } finally {
      this.#flush();
      this.#gathered = undefined;
    }
  }

  /** A message of the protocol itself. */
  writeText(text: string): void {
    const bytes = asBytes(text);
    this.#put(headerOf(PLAIN, bytes.length) + bytes);
  }

  /** A message in which only the envelope is this subscriber's own. */
  write(envelope: string, message: Message): void {
    const deflates = this.mayDeflate && message.json.length >= WORTH_DEFLATING;
    const own = deflates ? storedBlock(envelope) : envelope;
    const framing = deflates ? closeAndDeflate : closeEnvelope;
    const shared = message.isLarge ? message.bytes(framing) : message.byteString(framing);
    const start = headerOf(deflates ? DEFLATED : PLAIN, own.length + shared.length) + own;
    if (typeof shared === 'string') {
      this.#put(start + shared);
      return;
    }
    this.socket.cork();
    this.#put(start);
    this.#flush();
    this.socket.write(shared);
    this.socket.uncork();
  }

  #put(bytes: string): void {
    if (this.#gathered === undefined) {
      this.socket.write(bytes, 'latin1');
      return;
    }
    this.#gathered += bytes;
    if (this.#gathered.length >= FULL_WRITE) this.#flush();
  }

  #flush(): void {
    if (!this.#gathered) return;
    this.socket.write(this.#gathered, 'latin1');
    this.#gathered = '';
  }
}
