import { Mismatch } from './mismatch.ts';

/** Reads the primitives of ClickHouse's RowBinary format, one after another. */
export class Bytes {
  #offset = 0;

  constructor(private readonly buffer: Buffer) {}

  take(length: number): Buffer {
    const start = this.#offset;
    this.#offset += length;
    if (this.#offset <= this.buffer.length) return this.buffer.subarray(start, this.#offset);
    throw new Mismatch('the profile has output_format_binary_write_json_as_string = 1.');
  }

  byte(): number {
    return this.take(1).readUInt8();
  }

  /** A little-endian integer of any width. */
  integer(length: number, isSigned: boolean): bigint {
    const value = this.take(length).reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
    return isSigned ? BigInt.asIntN(length * 8, value) : value;
  }

  /** A length, in LEB128. */
  count(): number {
    const byte = this.byte();
    return byte < 128 ? byte : byte - 128 + this.count() * 128;
  }

  text(): string {
    return this.take(this.count()).toString();
  }

  list<Item>(read: () => Item): Item[] {
    const items: Item[] = [];
    for (let left = this.count(); left > 0; left--) items.push(read());
    return items;
  }
}
