import { Mismatch } from './mismatch.ts';

/** Reads the primitives of ClickHouse's RowBinary format, one after another. */
export class Bytes {
  #offset = 0;

  constructor(private readonly buffer: Buffer) {}

  /** Moves past some bytes, and gives where they start. */
  #pass(length: number): number {
    this.#offset += length;
    if (this.#offset <= this.buffer.length) return this.#offset - length;
    // JSON text, read as if it were binary, always seems longer than it is.
    throw new Mismatch('the profile has output_format_binary_write_json_as_string = 1.');
  }

  take(length: number): Buffer {
    return this.buffer.subarray(this.#pass(length), this.#offset);
  }

  byte(): number {
    return this.buffer[this.#pass(1)] as number;
  }

  /** A little-endian integer of any width. */
  integer(length: number, isSigned: boolean): bigint {
    if (length > 8) return this.integer(8, false) + (this.integer(length - 8, isSigned) << 64n);
    const start = this.#pass(length);
    if (length === 8)
      return isSigned ? this.buffer.readBigInt64LE(start) : this.buffer.readBigUInt64LE(start);
    return BigInt(isSigned ? this.buffer.readIntLE(start, length) : this.buffer.readUIntLE(start, length));
  }

  /** A length, in LEB128. */
  count(): number {
    const byte = this.byte();
    return byte < 128 ? byte : byte - 128 + this.count() * 128;
  }

  text(): string {
    return this.buffer.toString('utf8', this.#pass(this.count()), this.#offset);
  }

  list<Item>(read: () => Item): Item[] {
    const items: Item[] = [];
    for (let left = this.count(); left > 0; left--) items.push(read());
    return items;
  }
}
