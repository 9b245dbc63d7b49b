import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';

// `permessage-deflate` (RFC 7692), without a history between messages in either direction. So a message is deflated
// once for its whole audience, and a socket keeps no zlib state. `ws` would deflate for each socket, keep a context
// for each, and inflate a client's frames before any budget has been asked.

export const DEFLATE_HEADER =
  'Sec-WebSocket-Extensions: permessage-deflate; server_no_context_takeover; client_no_context_takeover';

/** An offer that limits our window is declined, as its client could not read the shared bytes. */
const OFFER =
  /(^|,)\s*permessage-deflate(\s*;\s*(client_max_window_bits(="?\d+"?)?|(server|client)_no_context_takeover))*\s*(,|$)/;

/** A flush ends with these bytes, which the sender leaves out. */
const FLUSH_END = Buffer.from([0, 0, 255, 255]);
const FLUSH = { finishFlush: constants.Z_SYNC_FLUSH };
/** Longer text is deflated at the fastest level, so that this takes about as long as making the text did. */
const LONG_TEXT = 64 * 1024;

const [COMPRESSED, OPCODE, TEXT, BINARY] = [0x40, 0x0f, 1, 2];

export function offersDeflate(extensions: string | undefined): boolean {
  return OFFER.test(extensions ?? '');
}

/** The end of a message. It may follow a `storedBlock`. */
export function deflate(text: string): Buffer {
  const level = text.length > LONG_TEXT ? constants.Z_BEST_SPEED : constants.Z_DEFAULT_COMPRESSION;
  // A copy, as zlib's result may be a small part of a large buffer.
  return Buffer.from(deflateRawSync(text, { ...FLUSH, level }).subarray(0, -FLUSH_END.length));
}

/** Bytes, one to a character, as a deflate block that holds them as they are. */
export function storedBlock(bytes: string): string {
  const [low, high] = [bytes.length & 255, bytes.length >> 8];
  return String.fromCharCode(0, low, high, 255 - low, 255 - high) + bytes;
}

/** Undefined if the message has more than `maxBytes`. Throws if it is damaged. */
export function inflate(message: Buffer, maxBytes: number): Buffer | undefined {
  try {
    // Each call leaves a chunk that outlives a collection, so a small message gets a small one.
    const chunkSize = Math.min(constants.Z_MIN_CHUNK + 4 * message.length, constants.Z_DEFAULT_CHUNK);
    const options = { ...FLUSH, chunkSize, maxOutputLength: Math.max(maxBytes, 1) };
    return inflateRawSync(Buffer.concat([message, FLUSH_END]), options);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') return undefined;
    throw error;
  }
}

/**
 * Gets a client's compressed messages through `ws` as they are. It rewrites the first byte of each frame, before
 * `ws` reads it, so that a message is binary if and only if it is compressed.
 */
export class FrameMarker {
  /** The part of a frame's header that has come, without its mask. */
  #header: number[] = [];
  #bytesToSkip = 0;

  mark(chunk: Buffer): void {
    let at = this.#bytesToSkip;
    for (this.#bytesToSkip = 0; at < chunk.length;) {
      const byte = chunk[at] as number;
      const opcode = byte & OPCODE;
      if (this.#header.push(byte) === 1 && (opcode === TEXT || opcode === BINARY))
        chunk[at] = (byte & ~(COMPRESSED | OPCODE)) | (byte & COMPRESSED ? BINARY : TEXT);
      at += 1 + this.#bytesAfterHeader();
    }
    this.#bytesToSkip = at - chunk.length;
  }

  /** The size of the mask and the payload, once the header is whole. `ws` refuses a frame that has no mask. */
  #bytesAfterHeader(): number {
    const [, second, ...digits] = this.#header;
    if (second === undefined) return 0;
    const length = second & 127;
    if (digits.length < (length === 127 ? 8 : length === 126 ? 2 : 0)) return 0;
    this.#header = [];
    return 4 + (length < 126 ? length : digits.reduce((sum, digit) => sum * 256 + digit));
  }
}
