import { quoteBytes, quoteString } from '../../sql/quote.ts';
import type { Bound } from '../database.ts';
import { bindValue } from './bind-value.ts';
import { Unfit } from './mismatch.ts';
import { type ClickHouseType, typesWithin } from './types.ts';
import { plainDecoder } from './wire.ts';

/**
 * An expression that is empty where a column's text is UTF-8, and spells its bytes in hex elsewhere. The column
 * itself arrives with U+FFFD for bad bytes, so different values may look alike. Undefined for a type without text.
 */
export function badBytesOf(reference: string, type: ClickHouseType): string | undefined {
  if (!typesWithin(type).some(({ kind }) => kind === 'string')) return undefined;
  const text = `toString(${reference})`;
  return `if(isValidUTF8(${text}), '', hex(${text}))`;
}

/**
 * Gives the literal of the key at `index` of a row: the one that an equal argument is bound as. A stored value
 * that no argument could have gets a literal too, so that a feed can resume after its row.
 */
export function keyReader(
  type: ClickHouseType,
  index: number,
  badBytesIndex: number | undefined,
): (wire: unknown[]) => Bound {
  const decode = plainDecoder(type);
  const unbounded = type.kind === 'time' ? { ...type, firstMs: -Infinity, lastMs: Infinity } : type;
  return (wire) => {
    const badBytes = badBytesIndex !== undefined && (wire[badBytesIndex] as string | null);
    if (badBytes) return quoteBytes(Buffer.from(badBytes, 'hex'));
    try {
      return bindValue(unbounded, decode(wire[index]));
    } catch (error) {
      if (!(error instanceof Unfit)) throw error;
      // Such as a value that an enum has gained since it was described, or a sum beyond its decimal's precision.
      const text = String(wire[index]);
      return type.kind === 'decimal' ? text : quoteString(text);
    }
  };
}
