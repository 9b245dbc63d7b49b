import * as fc from 'fast-check';
import { buildSchema } from 'graphql';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { bindValue } from '../../src/clickhouse/values/bind-value.ts';
import { Unfit } from '../../src/clickhouse/values/mismatch.ts';
import { parseType } from '../../src/clickhouse/values/types.ts';
import { type Input, planInput } from '../../src/plans/plan-input.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { oneView, openDatabase, planSchema, readValue } from '../support/plans.ts';

const bind = (type: string, value: unknown) => bindValue(parseType(type), value);

describe('promise 9: a value that ClickHouse would alter is refused', () => {
  it.each<[string, unknown[]]>([
    ['UInt32', [4294967303, '4294967296', -1, 1.5, '07', '7 ', '', '1e3', '0x10', true, null, [7]]],
    ['Int8', [128, -129]],
    ['UInt64', ['18446744073709551616', 2 ** 53, '9'.repeat(1e6)]],
    ['Decimal(18, 2)', ['10.999', '10000000000000000', '1e16', '1e-3', 'NaN', '1,5', '.', '0'.repeat(1e6)]],
    ['Decimal(38, 18)', [2 ** 60, 1 / 3]],
    ['Decimal32(2)', ['10000000']],
    ['Float32', [16777217, 1e39, 1e-60, 'inf']],
    ['Float64', ['9007199254740993', '1e999', '1e-999', Number.NaN, null]],
    [
      'DateTime64(3)',
      [
        '0026-01-01T00:00:00Z',
        '2026-02-29T00:00:00Z',
        '2026-00-10T00:00:00Z',
        '2026-01-00T00:00:00Z',
        '2026-12-32T00:00:00Z',
      ],
    ],
    ['Date', ['2026-02-31', '2026-13-01', '1969-12-31', '2149-06-07', '2026-1-1', '2026-01-01T00:00:00Z']],
    ['Date32', ['1899-12-31', '2100-02-29']],
    [
      "DateTime('Asia/Shanghai')",
      ['2026-01-01 00:00:00', '2026-01-01', '2026-01-01T00:00:00.5Z', 1767225600],
    ],
    [
      'DateTime',
      ['1969-12-31T23:59:59Z', '2106-02-07T06:28:16Z', '2026-02-30T00:00:00Z', '2026-01-01T24:00:00Z'],
    ],
    ['DateTime64(3)', ['2026-01-01T00:00:00.0001Z', '2300-01-01T00:00:00Z', '1969-12-31T23:59:59.5Z']],
    ['DateTime64(9)', ['2262-04-12T00:00:00Z']],
    ['String', [null, 7, 'half \ud83d', {}]],
    ['FixedString(3)', ['abcd', '中文', 'a\0']],
    ["Enum8('a' = 1)", ['b', 1, '1']],
    ['UUID', ['1234', '00000000-0000-0000-0000-00000000000g']],
    ['IPv4', ['1.2.3', '1.2.3.256', '::1']],
    ['IPv6', ['fe80::1%eth0', 'host']],
    ['Bool', [1, 'true']],
    ['Array(UInt8)', [[256], [null], 1]],
    ['Map(UInt8, String)', [{ 256: 'a' }, { 1: 1 }, []]],
    ['Tuple(a UInt8, b String)', [{ a: 1 }, { a: 1, b: '', c: 2 }, [1, '', 2]]],
    ['JSON', ['{}', [1], { a: [2 ** 53] }]],
    ['Dynamic', [1]],
  ])('%s', (type, values) => {
    for (const value of values) expect(() => bind(type, value), String(value).slice(0, 40)).toThrow(Unfit);
  });
});

describe('a time that is finer than its type', () => {
  const { at, times, range, scope } = Object.fromEntries(
    (
      buildSchema(`scalar DateTime directive @claim(name: String!) on ARGUMENT_DEFINITION | INPUT_FIELD_DEFINITION
        input Range { from: DateTime! } input Scope { from: DateTime! @claim(name: "since") }
        type Query { v(at: DateTime!, times: [DateTime!], range: Range!, scope: Scope!): Int }`)
        .getQueryType()
        ?.getFields().v.args ?? []
    ).map((argument) => [argument.name, argument]),
  );
  const FINE = '2026-01-01T00:00:00.987Z';
  const cut = (input: Input, type: string, value: unknown) =>
    planInput(input, parseType(type), { finerTimes: 'cut' })(value);

  it('is cut for a parameter, towards the past and at any depth', () => {
    expect(cut(at, 'DateTime', FINE)).toBe("'1767225600'");
    expect(cut(at, 'DateTime64(1)', '1969-12-31T23:59:50.19Z')).toBe("'-0000000009.9'");
    expect(cut(times, 'Array(DateTime64(2))', [FINE])).toBe("['1767225600.98']");
    expect(cut(range, 'Tuple(from DateTime)', { from: FINE })).toBe("('1767225600')");
  });

  it('is refused for a claim, and wherever cutting is not asked for', () => {
    expect(() => cut(scope, 'Tuple(from DateTime)', { from: FINE })).toThrow('whole seconds');
    expect(() => planInput(at, parseType('DateTime'))(FINE)).toThrow('whole seconds');
  });
});

it.each<[string, unknown[]]>([
  ['UInt64', [7, '7']],
  ['Decimal(18, 2)', ['10.5', '10.500', '+010.50', 10.5, '1.05e1', '105E-1']],
  ['Decimal(18, 2)', ['0', '-0.00', -0]],
  ['Float32', [0.1, Math.fround(0.1), '0.1']],
  ['DateTime64(6)', ['2026-01-01T00:00:00.5Z', '2026-01-01 08:00:00,500+08', '2025-12-31t19:30:00.50-0430']],
  ['UUID', ['61F0C404-5CB3-11E7-907B-A6006AD3DBA0', '61f0c404-5cb3-11e7-907b-a6006ad3dba0']],
  ['IPv6', ['1.2.3.4', '::FFFF:1.2.3.4', '0:0:0:0:0:ffff:0102:0304']],
  ['Tuple(a UInt8, b Nullable(String))', [{ a: 1 }, { b: null, a: 1 }, [1, null]]],
])('promise 4: equal values of %s bind alike, and so share an instance', (type, values) => {
  expect(new Set(values.map((value) => bind(type, value))).size).toBe(1);
});

const whole = (min: bigint, max: bigint) => fc.bigInt({ min, max }).map(String);
const decimal = (digits: number, scale: number) =>
  fc.bigInt({ min: 1n - 10n ** BigInt(digits), max: 10n ** BigInt(digits) - 1n }).map((units) => {
    const text = String(units < 0n ? -units : units).padStart(scale + 1, '0');
    return `${units < 0n ? '-' : ''}${text.slice(0, -scale)}.${text.slice(-scale)}`.replace(/\.?0*$/, '');
  });
const instant = (min: string, max: string) =>
  fc.date({ min: new Date(min), max: new Date(max), noInvalidDate: true }).map((date) => date.toISOString());
const day = (min: string, max: string) => instant(min, max).map((iso) => iso.slice(0, 10));
const time = (min: string, max: string, precision: number) =>
  fc
    .tuple(instant(min, max), fc.nat(10 ** precision - 1))
    .map(
      ([iso, ticks]) =>
        `${iso.slice(0, 19)}${precision ? `.${String(ticks).padStart(precision, '0')}` : ''}Z`,
    )
    .filter((iso) => !iso.startsWith('1969-12-31T23:59:59'));
const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom(...'\'"`\\\n\r\t\0\b,[]{}N%&+ \ufffd\u2028') }),
  fc.constantFrom('NULL', '\\N', "'", '{one:String}'),
);
const double = fc.double({ noNaN: true, noDefaultInfinity: true }).map((number) => number + 0);

const ROUND_TRIPS: [clickhouse: string, graphql: string, fc.Arbitrary<unknown>][] = [
  ['Int32', 'Int', fc.integer()],
  ['UInt32', 'BigInt', whole(0n, 2n ** 32n - 1n)],
  ['UInt64', 'BigInt', whole(0n, 2n ** 64n - 1n)],
  ['Int64', 'BigInt', whole(-(2n ** 63n), 2n ** 63n - 1n)],
  ['Int256', 'BigInt', whole(-(2n ** 255n), 2n ** 255n - 1n)],
  ['Decimal(18, 2)', 'Decimal', decimal(18, 2)],
  ['Decimal(9, 9)', 'Decimal', decimal(9, 9)],
  ['Decimal256(30)', 'Decimal', decimal(76, 30)],
  ['Float64', 'Float', double],
  ['Float32', 'Float', fc.integer({ min: -999_999, max: 999_999 }).map((units) => units / 1000)],
  ['Bool', 'Boolean', fc.boolean()],
  ['UInt8', 'Boolean', fc.boolean()],
  ['String', 'String', text],
  ['FixedString(64)', 'String', text.filter((value) => !value.endsWith('\0'))],
  ["Enum8('it\\'s' = 1, '1' = 2, '华东' = 3)", 'String', fc.constantFrom("it's", '1', '华东')],
  ['UUID', 'ID', fc.uuid()],
  ['IPv4', 'String', fc.ipV4()],
  ['IPv6', 'String', fc.constantFrom('::1', '2001:db8::8:800:200c:417a', '::ffff:1.2.3.4')],
  ['Date', 'Date', day('1970-01-01', '2149-06-06')],
  ['Date32', 'Date', day('1900-01-01', '2299-12-31')],
  ["DateTime('America/New_York')", 'DateTime', time('1970-01-01', '2106-02-07T06:28:15Z', 0)],
  ["DateTime64(3, 'Asia/Shanghai')", 'DateTime', time('1900-01-01', '2299-12-31T23:59:59Z', 3)],
  ['DateTime64(9)', 'DateTime', time('1900-01-01', '2262-04-11T23:47:15Z', 9)],
];

describe('against ClickHouse', () => {
  let clickhouse: TestClickHouse;
  const databases: Record<string, ReturnType<typeof openDatabase>> = {};

  beforeAll(async () => {
    const settings = {
      readonly: 1,
      session_timezone: 'Asia/Kathmandu',
      date_time_output_format: 'iso',
      output_format_json_quote_64bit_integers: 1,
      output_format_json_quote_64bit_floats: 1,
      output_format_json_quote_denormals: 1,
      print_pretty_type_names: 0,
      cast_keep_nullable: 1,
    };
    clickhouse = await startClickHouse({ users: { quirky: { settings } } });
    for (const user of ['readonly', 'quirky']) databases[user] = openDatabase(clickhouse.urlFor(user));
    databases.full = openDatabase(clickhouse.url);
  });
  afterAll(async () => {
    await Promise.all(Object.values(databases).map((database) => database.close()));
    await clickhouse.stop();
  });

  const plan = async (sdl: string) => (await planSchema(databases.full, sdl)).views[0];

  it.each(ROUND_TRIPS)('promise 9: %s comes back as %s just as it went in', async (type, scalar, value) => {
    const view = await plan(
      oneView(
        `v(one: ${scalar}!, maybe: ${scalar}, many: [${scalar}]!): Row!`,
        `SELECT {one:${type}} AS one, {maybe:Nullable(${type})} AS maybe, {many:Array(Nullable(${type}))} AS many`,
        `type Row { one: ${scalar}! maybe: ${scalar} many: [${scalar}]! }`,
      ),
    );
    const maybe = fc.option(value);
    const rows = fc.record({ one: value, maybe, many: fc.array(maybe, { maxLength: 200, size: 'max' }) });
    const property = fc.property(rows, async (row) => {
      for (const database of Object.values(databases))
        expect(await readValue(database, view, row)).toEqual(row);
    });
    await fc.assert(property, { seed: 9, numRuns: 8 });
  });

  it('promise 9: a time is the same instant in any zone, also in the hour that repeats', async () => {
    const sql = "SELECT toUnixTimestamp64Micro({at:DateTime64(6, 'America/New_York')})";
    const view = await plan(oneView('v(at: DateTime!): BigInt!', sql));
    for (const at of [
      '2026-11-01T01:30:00-04:00',
      '2026-11-01T01:30:00-05:00',
      '1950-06-01T00:00:00.25+05:45',
    ]) {
      expect(await readValue(databases.quirky, view, { at })).toBe(String(Date.parse(at) * 1000));
    }
  });

  it('binds maps, JSON text and input objects', async () => {
    const view = await plan(
      oneView(
        'v(map: JSON!, text: JSON!, box: Box!): Row!',
        `SELECT {map:Map(String, Array(UInt64))} AS map, {text:String} AS text,
          {box:Tuple(min_x UInt8, label Nullable(String))} AS box`,
        'input Box { label: String, minX: Int! } type Row { map: JSON, text: JSON, box: JSON }',
      ),
    );
    const map = JSON.parse('{"it\'s": [1, "18446744073709551615"], "__proto__": []}');
    expect(
      await readValue(databases.readonly, view, { map, text: ['a', { b: 1 }], box: { minX: 3 } }),
    ).toEqual({
      map,
      text: ['a', { b: 1 }],
      box: { min_x: 3, label: null },
    });
  });

  it('binds an omitted list as empty, and an enum by its spelling', async () => {
    const sql = 'SELECT {regions:Array(String)}';
    const view = await plan(
      oneView('v(regions: [Region!]): JSON', sql, 'enum Region { EAST @value(is: "华东") WEST }'),
    );
    expect(await readValue(databases.readonly, view)).toEqual([]);
    expect(await readValue(databases.readonly, view, { regions: ['EAST', 'WEST'] })).toEqual([
      '华东',
      'WEST',
    ]);
  });

  it('holds numbers within @range to the last digit, in lists too', async () => {
    const view = await plan(
      oneView(
        'v(ids: [BigInt!] @range(max: 9007199254740993), min: Decimal @range(min: 0.1, max: 1)): Int',
        'SELECT 1 WHERE 1 IN {ids:Array(UInt64)} AND 1 > {min:Nullable(Decimal(38, 30))}',
      ),
    );
    expect(view.bind({ ids: ['9007199254740993'], min: '0.1' })).toEqual({
      ids: '[9007199254740993]',
      min: '0.1',
    });
    expect(view.bind({})).toEqual({ ids: '[]', min: 'NULL' });
    expect(() => view.bind({ ids: ['1', '9007199254740994'] })).toThrow(
      '"ids": expected at most 9007199254740993',
    );
    expect(() => view.bind({ min: '0.099999999999999999999999' })).toThrow('at least 0.1 and at most 1');
  });

  it('promise 8: a claim that is missing or does not fit is FORBIDDEN, and other input is BAD_USER_INPUT', async () => {
    const view = await plan(
      oneView(
        'v(shop: ID @claim(name: "shop"), roles: [String!] @claim(name: "roles"), q: String! = ""): Int',
        'SELECT 1 WHERE {shop:UInt32} = 7 AND has({roles:Array(String)}, {q:String})',
      ),
    );
    const good = { shop: 7, roles: ['a'], q: '' };
    const refusal = (code: string) => expect.objectContaining({ code });
    expect(view.bind(good)).toEqual({ shop: '7', roles: "['a']", q: "''" });
    for (const claims of [{ shop: 4294967303 }, { shop: undefined }, { shop: [7] }, { roles: null }]) {
      expect(() => view.bind({ ...good, ...claims })).toThrow(refusal('FORBIDDEN'));
    }
    expect(() => view.bind({ ...good, q: '\ud800' })).toThrow(refusal('BAD_USER_INPUT'));
  });

  it('takes an argument as long as ClickHouse does, and refuses a longer one itself', async () => {
    const view = await plan(oneView('v(q: String!): Int', 'SELECT length({q:String})'));
    expect(await readValue(databases.readonly, view, { q: 'x'.repeat(131_070) })).toBe(131_070);
    expect(() => view.bind({ q: 'x'.repeat(131_073) })).toThrow('over 131072 bytes');
  });
});
