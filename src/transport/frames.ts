import type { Writable } from 'node:stream';
import type { Framing, Message } from '../delivery/message.ts';

/** Up to this size, copying the shared bytes behind a header is cheaper than a gathered write. */
const COPY_BYTES = 4000;
const FINAL_TEXT_FRAME = 0x81;

const closeEnvelope: Framing = (json) => `${json}}`;

/** The start of every `next` message of one operation. */
export function envelopeOf(id: string): Buffer {
  return Buffer.from(`{"id":${JSON.stringify(id)},"type":"next","payload":`);
}

/**
 * Writes one WebSocket text frame, in which only the envelope is this subscriber's own. Without compression
 * `ws` writes its frames whole and at once, so ours cannot land inside one of them.
 */
export function writeFrame(socket: Writable, envelope: Buffer, message: Message): void {
  const shared = message.bytes(closeEnvelope);
  const length = envelope.length + shared.length;
  const headerLength = length < 126 ? 2 : length < 65_536 ? 4 : 10;
  const copies = length <= COPY_BYTES;
  const frame = Buffer.allocUnsafe(headerLength + (copies ? length : envelope.length));
  frame[0] = FINAL_TEXT_FRAME;
  frame[1] = length < 126 ? length : length < 65_536 ? 126 : 127;
  if (headerLength === 4) frame.writeUInt16BE(length, 2);
  if (headerLength === 10) frame.writeBigUInt64BE(BigInt(length), 2);
  frame.set(envelope, headerLength);
  if (copies) {
    frame.set(shared, headerLength + envelope.length);
    socket.write(frame);
  } else {
    socket.cork();
    socket.write(frame);
    socket.write(shared);
    socket.uncork();
  }
}
