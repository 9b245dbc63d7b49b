import * as fc from 'fast-check';
import type { TestClickHouse } from '../support/clickhouse.ts';

/** A ClickHouse type with one value: as JSON text to insert, and as it must be served. */
interface Sample {
  readonly type: string;
  readonly input: string;
  readonly served: unknown;
}

/** Each type with its values. A pair is what is inserted and what is served. */
const LEAVES: Record<string, unknown[]> = {
  Int8: [-128, 127],
  UInt8: [0, 255],
  Int16: [-32768],
  UInt16: [65535],
  Int32: [-2147483648],
  UInt32: [4294967295],
  Int64: [-9007199254740991, '-9223372036854775808'],
  UInt64: [7, '9007199254740992', '18446744073709551615'],
  Int128: [-1, String(-(2n ** 127n))],
  UInt128: [String(2n ** 128n - 1n)],
  Int256: [String(-(2n ** 255n))],
  UInt256: [0, String(2n ** 256n - 1n)],
  Float32: [0.1, -16777216, 1.5e-7],
  Float64: [0.1, -2.5, 2 ** 70],
  'Decimal(9, 2)': [['10.50', '10.5'], '-0.05', ['0.00', '0']],
  'Decimal(18, 0)': ['999999999999999990'],
  'Decimal(38, 18)': ['-12345678901234567890.123456789012345678'],
  'Decimal(76, 70)': [`0.${'0'.repeat(69)}1`],
  Bool: [true, false],
  String: ['', 'it\'s \\N\t"华东"\r\n\0😀', 'x'.repeat(200)],
  'FixedString(4)': ['é', 'a\0b', ''],
  "Enum8('a, (b)' = -128, 'it\\'s' = 5, '买' = 127)": ['a, (b)', "it's", '买'],
  "Enum16('x' = -300, 'y' = 300)": ['x', 'y'],
  UUID: ['01234567-89ab-cdef-0011-223344556677'],
  IPv4: ['1.2.3.254'],
  IPv6: ['2001:db8::1', '::', '::ffff:1.2.3.4', '1:0:0:2::3'],
  Date: ['1970-01-01', '2149-06-06'],
  Date32: ['1900-01-01', '2299-12-31'],
  DateTime: ['2026-01-02T03:04:05Z', '2106-02-07T06:28:15Z'],
  "DateTime('Europe/Berlin')": ['2026-10-25T00:30:00Z', '2026-10-25T01:30:00Z'],
  'DateTime64(0)': ['1950-01-02T03:04:05Z'],
  "DateTime64(3, 'Asia/Kolkata')": ['2026-01-02T03:04:05.010Z', '2026-01-02T03:04:05.000Z'],
  "DateTime64(9, 'America/New_York')": ['1965-04-25T01:02:03.123456789Z'],
};

const POINT = [1.5, -2];
const SHAPES: Record<string, unknown> = {
  Point: POINT,
  Ring: [POINT],
  LineString: [POINT, POINT],
  MultiLineString: [[POINT], []],
  Polygon: [[POINT]],
  MultiPolygon: [[[POINT]]],
};

const sampleOf = (type: string, input: unknown, served = input): Sample => ({
  type,
  input: JSON.stringify(input),
  served,
});

const leaves = fc.constantFrom(
  ...Object.entries(LEAVES).flatMap(([type, values]) =>
    values.map((value) =>
      Array.isArray(value) ? sampleOf(type, value[0], value[1]) : sampleOf(type, value),
    ),
  ),
);
const wrap = (name: string) => (sample: Sample) => ({ ...sample, type: `${name}(${sample.type})` });
const orNull = (samples: fc.Arbitrary<Sample>) =>
  fc
    .tuple(samples.map(wrap('Nullable')), fc.boolean())
    .map(([sample, isNull]) => (isNull ? sampleOf(sample.type, null) : sample));
const repeatable = leaves.filter(({ type }) => !/^(Decimal|Enum|DateTime64)/.test(type));
const lowCardinality = fc.oneof(repeatable, orNull(repeatable)).map(wrap('LowCardinality'));
const mapKeys = fc.oneof(leaves, repeatable.map(wrap('LowCardinality')));

function objectOf(name: string, keys: string[], members: Sample[]): Sample {
  return {
    type: `${name}(${members.map(({ type }, at) => `\`${keys[at]}\` ${type}`).join(', ')})`,
    input: `{${members.map(({ input }, at) => `"${keys[at]}":${input}`)}}`,
    served: Object.fromEntries(members.map(({ served }, at) => [keys[at], served])),
  };
}

function listOf(type: string, items: Sample[]): Sample {
  return { type, input: `[${items.map(({ input }) => input)}]`, served: items.map(({ served }) => served) };
}

function mapOf(key: Sample, value: Sample): Sample {
  return {
    type: `Map(${key.type}, ${value.type})`,
    input: `{${key.input}:${value.input}}`,
    served: { [String(key.served)]: value.served },
  };
}

/** ClickHouse takes fewer types on a JSON column's declared paths than elsewhere. */
function samples(depth: number, isInJson = false): fc.Arbitrary<Sample> {
  const flat = fc.oneof(leaves, orNull(leaves), lowCardinality);
  if (depth === 0) return flat;
  const inner = samples(depth - 1, isInJson);
  const several = (of: fc.Arbitrary<Sample>) => fc.array(of, { minLength: 1, maxLength: 3 });
  const names = ['a', 'b c', 'String'];
  const keys = isInJson ? fc.constant(sampleOf('String', 'k')) : mapKeys;
  const undeclared = { at: '2026-01-02T03:04:05Z', n: [1, 2.5], o: [{ ok: true }], s: 'x' };
  return fc.oneof(
    flat,
    fc.tuple(inner, fc.nat(2)).map(([item, count]) => listOf(`Array(${item.type})`, Array(count).fill(item))),
    fc.tuple(keys, inner).map(([key, value]) => mapOf(key, value)),
    fc
      .tuple(keys, inner)
      .map(([key, value]) => listOf(`Array(${mapOf(key, value).type})`, [mapOf(key, value)])),
    several(inner).map((items) => listOf(`Tuple(${items.map(({ type }) => type).join(', ')})`, items)),
    several(inner).map((members) => objectOf('Tuple', names, members)),
    several(inner)
      .map((members) => objectOf('Nested', names, members))
      .map((row) => listOf(row.type, [row])),
    several(samples(depth - 1, true)).map((members) => objectOf('JSON', names, members)),
    fc.oneof(
      orNull(fc.constant(sampleOf('JSON', undeclared))),
      fc.constant(
        sampleOf('JSON(n Dynamic, s Variant(String, Array(UInt8)), none Dynamic)', undeclared, {
          ...undeclared,
          none: null,
        }),
      ),
      fc.constantFrom(...Object.entries(SHAPES).map(([type, value]) => sampleOf(type, value))),
    ),
  );
}

/** Columns of nested types, each with the GraphQL type to declare it as. */
const columns = fc
  .tuple(
    fc.integer({ min: 0, max: 3 }).chain((depth) => samples(depth)),
    fc.nat(5),
  )
  .map(([sample, dice]) => ({
    ...sample,
    type:
      dice === 0 && !sample.type.includes('LowCardinality')
        ? `SimpleAggregateFunction(anyLast, ${sample.type})`
        : sample.type,
    // Declared as JSON, a string would be parsed. A scalar of the user's takes any value as it is.
    declared: /^(\w+\()*(String|FixedString\(4)\)*$/.test(sample.type) || dice > 3 ? 'Any' : 'JSON',
  }));

/** Puts one row of 20 generated columns after another into the table `generated`. Gives them, with their GraphQL type. */
export async function* generatedRows(clickhouse: TestClickHouse, seed: number, count: number) {
  const all = await fc.sample(columns, { seed, numRuns: count });
  for (let start = 0; start < all.length; start += 20) {
    const some = all.slice(start, start + 20);
    await clickhouse.sql(`CREATE OR REPLACE TABLE generated (${some.map(({ type }, at) => `c${at} ${type}`)})
      ENGINE = Memory SETTINGS flatten_nested = 0, allow_suspicious_low_cardinality_types = 1`);
    const row = some.map(({ input }, at) => `"c${at}":${input}`);
    await clickhouse.insert('INSERT INTO generated FORMAT JSONEachRow', `{${row}}`);
    yield { some, type: `scalar Any type Row { ${some.map(({ declared }, at) => `c${at}: ${declared}`)} }` };
  }
}
