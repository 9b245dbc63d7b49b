import type { Writable } from 'node:stream';
import { asBytes, type Framing, type Message } from '../delivery/message.ts';

const closeEnvelope: Framing = (json) => `${json}}`;

/** The start of an operation's message, up to its payload. */
export function envelopeOf(type: 'next' | 'error', id: string): string {
  return asBytes(`{"id":${JSON.stringify(id)},"type":"${type}","payload":`);
}

/** The header of a final text frame. */
function headerOf(length: number): string {
  if (length < 126) return String.fromCharCode(0x81, length);
  if (length < 65_536) return String.fromCharCode(0x81, 126, length >> 8, length & 255);
  const header = Buffer.from([0x81, 127, 0, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(length, 6);
  return header.toString('latin1');
}

/**
 * Writes one WebSocket text frame, in which only the envelope is this subscriber's own. Without compression
 * `ws` writes its frames whole and at once, so ours cannot land inside one of them.
 */
export function writeFrame(socket: Writable, envelope: string, message: Message): void {
  if (!message.isLarge) {
    // Node writes so short a string from its stack, which is cheaper than a Buffer or a gathered write.
    const shared = message.byteString;
    socket.write(`${headerOf(envelope.length + shared.length + 1)}${envelope}${shared}}`, 'latin1');
    return;
  }
  const shared = message.bytes(closeEnvelope);
  socket.cork();
  socket.write(headerOf(envelope.length + shared.length) + envelope, 'latin1');
  socket.write(shared);
  socket.uncork();
}
