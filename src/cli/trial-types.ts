import type { ClickHouseType, TypeOfKind } from '../clickhouse/values/types.ts';
import { quoteIdentifier, quoteString } from '../sql/quote.ts';

/** How a value is read in a trial load, and the condition under which its own type would store it as another. */
export interface Trial {
  readonly readAs: string;
  readonly isAltered?: string;
}

interface Place {
  /** The SQL for the value. */
  readonly value: string;
  /** How many arrays, maps and tuples it lies in. */
  readonly depth: number;
  /** The format spells these as SQL does: a time within them is a quoted text or a bare number. */
  readonly hasLiterals: boolean;
  readonly isKey?: boolean;
}

export function trialOf(name: string, type: ClickHouseType, hasLiterals: boolean): Trial {
  const trial = trialAt(type, { value: quoteIdentifier(name), depth: 0, hasLiterals });
  return trial.isAltered || /^(array|map|tuple|json|other)$/.test(type.kind)
    ? trial
    : { readAs: 'Nullable(String)' };
}

function trialAt(type: ClickHouseType, place: Place): Trial {
  const { value, depth, hasLiterals, isKey } = place;
  const orNull = (name: string): string => (isKey ? name : `Nullable(${name})`);
  const within = (value: string): Place => ({ value, depth: depth + 1, hasLiterals });
  const item = `livehouse_${depth}`;
  const inAny = (list: string, { isAltered }: Trial): string | undefined =>
    isAltered && `arrayExists(${item} -> ifNull(${isAltered}, 0), ${list})`;
  const nested = (readAs: string, conditions: (string | undefined)[]): Trial =>
    conditions.some(Boolean)
      ? { readAs, isAltered: `(${conditions.filter(Boolean).join(') OR (')})` }
      : { readAs: type.text };

  switch (type.kind) {
    case 'integer':
      return {
        readAs: orNull(type.max < 2n ** 255n ? 'Int256' : 'UInt256'),
        isAltered: `${value} < '${type.min}' OR ${value} > '${type.max}'`,
      };
    case 'decimal':
      return {
        readAs: orNull(`Decimal256(${Math.min(type.scale + 18, 76 - type.precision + type.scale)})`),
        isAltered: `trunc(${value}, ${type.scale}) != ${value}`,
      };
    case 'date':
    case 'time':
      return {
        readAs: hasLiterals && depth > 0 ? 'Variant(String, Float64)' : orNull('String'),
        isAltered: isOffCalendar(type, `toString(${value})`),
      };
    case 'array': {
      const element = trialAt(type.element, within(item));
      return nested(`Array(${element.readAs})`, [inAny(value, element)]);
    }
    case 'map': {
      const keys = trialAt(type.key, { ...within(item), isKey: true });
      const values = trialAt(type.value, within(item));
      return nested(`Map(${keys.readAs}, ${values.readAs})`, [
        inAny(`mapKeys(${value})`, keys),
        inAny(`mapValues(${value})`, values),
      ]);
    }
    case 'tuple': {
      const elements = type.elements.map(({ name, type }, at) => ({
        name: name === undefined ? '' : `${quoteIdentifier(name)} `,
        ...trialAt(type, within(`tupleElement(${value}, ${at + 1})`)),
      }));
      return nested(
        `Tuple(${elements.map(({ name, readAs }) => name + readAs).join(', ')})`,
        elements.map(({ isAltered }) => isAltered),
      );
    }
    default:
      return { readAs: type.text };
  }
}

/** A day that does not exist or that the type cannot hold. A time's own offset can move it in or out of the range. */
function isOffCalendar(type: TypeOfKind<'date' | 'time'>, text: string): string {
  const day = `left(${text}, 10)`;
  const isNoDay = `toString(toDate${type.bits === 16 ? '' : 32}OrZero(${day})) != ${day}`;
  const zone = `timezoneOf(assumeNotNull(defaultValueOfTypeName(${quoteString(type.text)})))`;
  const isOutside =
    type.kind === 'time' && type.bits === 32
      ? ` OR toUnixTimestamp64Milli(parseDateTime64BestEffortOrNull(${text}, 3, ${zone})) NOT BETWEEN ${type.firstMs} AND ${type.lastMs + 999}`
      : '';
  return `match(${day}, '^\\\\d{4}-\\\\d\\\\d-\\\\d\\\\d$') AND ${day} != '0000-00-00' AND (${isNoDay}${isOutside})`;
}
