import type { Bound } from '../database.ts';
import { expected } from './mismatch.ts';
import type { TypeOfKind } from './types.ts';

const NUMBER = /^([+-]?)(?=\.?\d)(\d{0,400})(?:\.(\d{0,400}))?(?:e([+-]?\d{1,3}))?$/i;

interface Digits {
  readonly sign: string;
  /** Without leading zeros, so empty below 1. */
  readonly whole: string;
  /** Without trailing zeros. */
  readonly fraction: string;
}

/** The exact digits of a number or its text, with any exponent worked out. */
function digitsOf(value: unknown): Digits | undefined {
  const match = typeof value === 'string' || typeof value === 'number' ? NUMBER.exec(String(value)) : null;
  if (!match) return undefined;
  const [, sign, before = '', after = '', exponent = 0] = match;
  const point = before.length + Number(exponent);
  const digits = '0'.repeat(Math.max(0, -point)) + (before + after).padEnd(point, '0');
  const whole = digits.slice(0, Math.max(0, point)).replace(/^0+/, '');
  const fraction = digits.slice(Math.max(0, point)).replace(/0+$/, '');
  return { sign: sign === '-' && (whole || fraction) ? '-' : '', whole, fraction };
}

function spell({ sign, whole, fraction }: Digits): string {
  return `${sign}${whole || 0}${fraction && `.${fraction}`}`;
}

/** A decimal as ClickHouse prints it, from the integer that it is stored as. */
export function spellScaled(units: bigint, scale: number): string {
  return spell(digitsOf(`${units}e-${scale}`) as Digits);
}

/** Negative, zero or positive as `a` is below, at or above `b`, to the last digit. NaN if either is no number. */
export function compareNumbers(a: unknown, b: unknown): number {
  const [left, right] = [digitsOf(a), digitsOf(b)];
  if (!left || !right) return Number.NaN;
  const scale = Math.max(left.fraction.length, right.fraction.length);
  const scaled = ({ sign, whole, fraction }: Digits): bigint =>
    BigInt(sign + whole + fraction.padEnd(scale, '0'));
  return Number(scaled(left) - scaled(right));
}

/** A double holds any decimal number of this many digits exactly. */
export const EXACT_DIGITS = 15;

/** A number that came as JSON has been through a double. This tells whether it is surely what was sent. */
export function isExactNumber(value: number): boolean {
  return Number.isInteger(value)
    ? Number.isSafeInteger(value)
    : Number(value.toPrecision(EXACT_DIGITS)) === value;
}

/** One spelling only, so that the ids "07" and "7" never become the same tenant. */
const WHOLE = /^(0|-?[1-9]\d{0,77})$/;

export function bindInteger({ min, max }: TypeOfKind<'integer'>, value: unknown): Bound {
  const isWhole = typeof value === 'string' ? WHOLE.test(value) : Number.isSafeInteger(value);
  const number = typeof value === 'string' && isWhole ? BigInt(value) : (value as number);
  if (!isWhole || number < min || number > max) expected(`a whole number from ${min} to ${max}`);
  return String(value);
}

/** Most amounts come spelt as `spell` would, and an insert may have thousands. */
const CANONICAL = /^[1-9]\d*\.\d*[1-9]$/;

export function bindDecimal({ precision, scale }: TypeOfKind<'decimal'>, value: unknown): Bound {
  if (typeof value === 'string' && CANONICAL.test(value)) {
    const point = value.indexOf('.');
    if (point <= precision - scale && value.length - point - 1 <= scale) return value;
  }
  const digits = digitsOf(value);
  if (!digits || digits.whole.length > precision - scale || digits.fraction.length > scale) {
    expected(`a number with at most ${precision - scale} digits before the point and ${scale} after it`);
  }
  if (typeof value === 'number' && !isExactNumber(value)) {
    expected('a string, as a JSON number this long may already have lost digits');
  }
  return spell(digits);
}

/** The shortest number that names the same 32-bit float, which is what ClickHouse prints. */
export function shortestFloat32(number: number): number {
  const nearest = Math.fround(number);
  for (let digits = 6; digits < 9; digits++) {
    const short = Number(nearest.toPrecision(digits));
    if (Math.fround(short) === nearest) return short;
  }
  return Number(nearest.toPrecision(9));
}

/** A fraction goes to the nearest float, as it must. A whole number has to survive, and nothing may vanish. */
export function bindFloat({ bits }: TypeOfKind<'float'>, value: unknown): Bound {
  const number = typeof value === 'number' || digitsOf(value) ? Number(value) : Number.NaN;
  const held = bits === 32 ? shortestFloat32(number) : number;
  const isAltered =
    held !== value && (Number.isInteger(number) || held === 0) && compareNumbers(held, value) !== 0;
  if (!Number.isFinite(held) || isAltered) expected(`a number that a ${bits}-bit float can hold`);
  return String(held);
}
