import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { oneView, openDatabase, planSchema, readValue } from '../support/plans.ts';
import { generatedRows } from './column-types.ts';

const OTHER_OUTPUT = {
  date_time_output_format: 'iso',
  output_format_json_quote_64bit_integers: 1,
  output_format_json_quote_64bit_floats: 1,
  output_format_json_quote_decimals: 1,
  output_format_json_quote_denormals: 1,
  output_format_json_named_tuples_as_objects: 0,
  output_format_json_map_as_array_of_tuples: 1,
  output_format_decimal_trailing_zeros: 1,
  enable_named_columns_in_function_tuple: 1,
  bool_true_representation: 'yes',
};

let clickhouse: TestClickHouse;
let databases: Record<'tokyo' | 'unusual' | 'stringy', ReturnType<typeof openDatabase>>;

beforeAll(async () => {
  // The server takes its zone from the environment.
  vi.stubEnv('TZ', 'Asia/Tokyo');
  const settings = { readonly: 1 };
  clickhouse = await startClickHouse({
    users: {
      tokyo: { settings },
      unusual: { settings: { ...settings, ...OTHER_OUTPUT } },
      stringy: { settings: { ...settings, output_format_binary_write_json_as_string: 1 } },
    },
  });
  vi.unstubAllEnvs();
  expect(await clickhouse.sql('SELECT serverTimezone()')).toBe('Asia/Tokyo');
  const open = (user: string) => openDatabase(clickhouse.urlFor(user));
  databases = { tokyo: open('tokyo'), unusual: open('unusual'), stringy: open('stringy') };
});
afterAll(async () => {
  await Promise.all(Object.values(databases).map((database) => database.close()));
  await clickhouse.stop();
});

async function read(user: keyof typeof databases, ...view: Parameters<typeof oneView>) {
  return readValue(databases[user], (await planSchema(databases[user], oneView(...view))).views[0]);
}

it('promise 9: every generated type that check accepts is served exactly', async () => {
  for await (const { some, type } of generatedRows(clickhouse, 1, 240)) {
    for (const user of ['tokyo', 'unusual'] as const) {
      const item = (await read(user, 'v: Row', 'SELECT * FROM generated', type)) as Record<string, unknown>;
      for (const [at, { type, served }] of some.entries()) {
        expect(item[`c${at}`], `${type} for ${user}`).toEqual(served);
      }
    }
  }
});

it('serves an array of maps, also as the only column', async () => {
  const sql = "SELECT [map('a', 'b')] AS tags";
  expect(await read('tokyo', 'v: Row', sql, 'type Row { tags: [JSON!]! }')).toEqual({ tags: [{ a: 'b' }] });
  expect(await read('tokyo', 'v: [JSON!]!', sql)).toEqual([[{ a: 'b' }]]);
});

describe('promise 9: a JSON column', () => {
  const AT = '2026-01-02T03:04:05Z';
  const json = (value: unknown, type = 'JSON') => `SELECT '${JSON.stringify(value)}'::${type}`;

  it.each(['tokyo', 'unusual'] as const)('has its times in UTC, wherever they are, for %s', async (user) => {
    const value = {
      at: AT,
      day: '2026-01-02',
      all: [AT, null],
      deep: [{ a: { at: AT } }],
      mix: [1, AT, { at: AT }],
    };
    expect(await read(user, 'v: JSON', json(value))).toEqual(value);
    expect(await read(user, 'v: JSON', json({ at: '2026-01-02T05:04:05.12+02:00' }))).toEqual({
      at: '2026-01-02T03:04:05.120000000Z',
    });
  });

  it('keeps text that looks like a time, and tells apart the two hours that share a clock time', async () => {
    const value = { text: '2026-01-02 12:04:05', twice: ['2026-10-25T00:30:00Z', '2026-10-25T01:30:00Z'] };
    const type = "JSON(text String, twice Array(DateTime('Europe/Berlin')), SKIP a.b, SKIP REGEXP 'z')";
    expect(await read('tokyo', 'v: JSON', json(value, type))).toEqual(value);
  });

  it('has any key as its own, and the same text wherever its paths are stored', async () => {
    const text = '{"__proto__":{"x":1},"b":{"c":2},"a":3}';
    const [kept, shared] = await Promise.all(
      ['JSON(b.c Int8)', 'JSON(max_dynamic_paths = 0)'].map(async (type) =>
        JSON.stringify(await read('tokyo', 'v: JSON', `SELECT '${text}'::${type}`)),
      ),
    );
    expect([kept, shared]).toEqual(Array(2).fill('{"__proto__":{"x":1},"a":3,"b":{"c":2}}'));
  });

  it("follows a change to an enum's names", async () => {
    const create = (name: string) =>
      clickhouse.sql(
        `CREATE OR REPLACE TABLE named ENGINE = Memory AS ${json({ e: name }, `JSON(e Enum8('${name}' = 1))`)} AS j`,
      );
    await create('old');
    const { views } = await planSchema(databases.tokyo, oneView('v: JSON', 'SELECT j FROM named'));
    await create('new');
    expect(await readValue(databases.tokyo, views[0])).toEqual({ e: 'new' });
  });

  it('is refused where it cannot be served exactly', async () => {
    const { views } = await planSchema(databases.tokyo, oneView('v: [JSON]', json({ a: 1, 'a.b': 2 })));
    expect(await views[0].read(databases.tokyo, { sql: views[0].sql })).toMatchObject([
      { unfit: 'expected JSON with no key twice' },
    ]);
    await expect(read('tokyo', 'v: JSON', json({}, 'JSON(a Array(Time))'))).rejects.toThrow(
      'cannot be read exactly',
    );
    await expect(read('stringy', 'v: JSON', json({ a: 1 }))).rejects.toThrow('write_json_as_string');
  });
});
