import type { Writable } from 'node:stream';
import { asBytes, type Framing, type Message } from '../delivery/message.ts';
import { deflate, storedBlock } from './compression.ts';

/** The first byte of a final text frame. */
const [PLAIN, DEFLATED] = [0x81, 0xc1];
/** A shorter message fits in one packet anyway. */
const WORTH_DEFLATING = 1024;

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

/**
 * Writes one WebSocket text frame, in which only the envelope is this subscriber's own. `ws` writes its frames
 * whole and at once, so ours cannot land inside one of them.
 */
export function writeFrame(socket: Writable, envelope: string, message: Message, mayDeflate: boolean): void {
  const deflates = mayDeflate && message.json.length >= WORTH_DEFLATING;
  const kind = deflates ? DEFLATED : PLAIN;
  const own = deflates ? storedBlock(envelope) : envelope;
  const framing = deflates ? closeAndDeflate : closeEnvelope;
  if (message.isLarge) {
    const shared = message.bytes(framing);
    socket.cork();
    socket.write(headerOf(kind, own.length + shared.length) + own, 'latin1');
    socket.write(shared);
    socket.uncork();
  } else {
    // Node writes so short a string from its stack, which is cheaper than a Buffer or a gathered write.
    const shared = message.byteString(framing);
    socket.write(headerOf(kind, own.length + shared.length) + own + shared, 'latin1');
  }
}
