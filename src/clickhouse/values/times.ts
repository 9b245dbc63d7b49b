import type { Bound } from '../database.ts';
import { expected } from './mismatch.ts';
import type { TypeOfKind } from './types.ts';

const DAY = /^\d{4}-\d\d-\d\d$/;
const TIME =
  /^(\d{4}-\d\d-\d\d)[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,30}))?)?(?:Z|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)$/i;

/** The rows of one insert are mostly of one day. */
let latest = { day: '', startMs: Number.NaN };

/** When a day starts in UTC, or NaN if the calendar has no such day. */
function startOfDayMs(day: string): number {
  if (day !== latest.day) latest = { day, startMs: readDay(day) };
  return latest.startMs;
}

function readDay(day: string): number {
  const [year, month, date] = [+day.slice(0, 4), +day.slice(5, 7), +day.slice(8)];
  // Date.UTC takes the year 26 for 1926, and rolls 31 February over into March.
  if (year < 100 || month < 1 || month > 12 || date < 1) return Number.NaN;
  const startMs = Date.UTC(year, month - 1, date);
  return date <= 28 || startMs < Date.UTC(year, month) ? startMs : Number.NaN;
}

export function bindDate({ first, last }: TypeOfKind<'date'>, value: unknown): Bound {
  const isDay = typeof value === 'string' && DAY.test(value) && !Number.isNaN(startOfDayMs(value));
  if (!isDay || value < first || value > last) expected(`a date from ${first} to ${last}`);
  return `'${value}'`;
}

/** What becomes of a time with more decimals than its type holds. */
export type FinerTimes = 'cut' | 'refuse';

/** Binds epoch seconds, since ClickHouse would read a clock time in the zone of the type or the server. */
export function bindTime(
  { precision, firstMs, lastMs }: TypeOfKind<'time'>,
  value: unknown,
  finerTimes: FinerTimes,
): Bound {
  const match = typeof value === 'string' ? TIME.exec(value) : null;
  // Taken by position, as an iterator would cost more than all the rest.
  const { 1: day = '', 2: hour = 0, 3: minute = 0, 4: second = 0, 5: digits = '' } = match ?? [];
  const { 6: sign, 7: zoneHour = 0, 8: zoneMinute = 0 } = match ?? [];
  const zoneMinutes = (sign === '-' ? -1 : 1) * (+zoneHour * 60 + +zoneMinute);
  const epochMs = startOfDayMs(day) + ((+hour * 60 + +minute - zoneMinutes) * 60 + +second) * 1000;
  if (Number.isNaN(epochMs)) expected('an ISO 8601 time with a zone, such as 2026-11-11T08:00:00Z');
  if (epochMs < firstMs || epochMs > lastMs) {
    expected(`a time from ${new Date(firstMs).toISOString()} to ${new Date(lastMs).toISOString()}`);
  }
  const fraction = (finerTimes === 'cut' ? digits.slice(0, precision) : digits).replace(/0+$/, '');
  if (fraction.length > precision) {
    expected(precision ? `a time with at most ${precision} decimals of a second` : 'a time in whole seconds');
  }
  // ClickHouse drops the sign of -0.5, and has no other way to spell that time without a zone.
  if (epochMs === -1000 && fraction) expected('a time outside the last second of 1969');
  return `'${spellEpoch(epochMs / 1000, fraction)}'`;
}

/** Ten digits, because ClickHouse takes a shorter number for a year or a date. */
function spellEpoch(seconds: number, fraction: string): string {
  if (seconds >= 0) return `${String(seconds).padStart(10, '0')}${fraction && `.${fraction}`}`;
  if (!fraction) return `-${spellEpoch(-seconds, '')}`;
  const rest = String(10 ** fraction.length - Number(fraction)).padStart(fraction.length, '0');
  return `-${spellEpoch(-seconds - 1, rest)}`;
}
