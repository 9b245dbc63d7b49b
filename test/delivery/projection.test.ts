import * as fc from 'fast-check';
import { buildSchema, executeSync, getOperationAST, parse, validate } from 'graphql';
import { expect, test } from 'vitest';
import { builtInResolver } from '../../src/delivery/built-ins.ts';
import { Encoder } from '../../src/delivery/encoder.ts';
import { Message } from '../../src/delivery/message.ts';
import { fragmentsOf } from '../../src/delivery/projection.ts';
import { Selections } from '../../src/delivery/selections.ts';
import { ClientError } from '../../src/errors.ts';
import { readSettings } from '../../src/settings.ts';

const schema = buildSchema(`
  scalar JSON
  enum Side { BUY SELL }
  interface Named { name: String }
  type Row implements Named {
    id: ID!  name: String  count: Int!  ratio: Float  ok: Boolean  side: Side  extra: JSON
    tags: [String!]  grid: [[Int]!]!  child: Row  children: [Row]  personal: String
  }
  type Query { unused: Int }
  type Subscription { rows(n: Int): [Row!] }`);
Object.assign(schema.getSubscriptionType()?.getFields().rows ?? {}, {
  resolve: builtInResolver({ kind: 'stream', part: 'data' }, (update: { data: unknown }) => update.data),
});
Object.assign(schema.getType('Row')?.getFields().personal, { resolve: () => 'mine' });

const createEncoder = (settings = {}) => new Encoder(readSettings(settings), (error) => error);
function selectorFor(document) {
  const selections = new Selections(readSettings({}));
  return (coerced = {}) =>
    selections.of(
      { schema, fragments: fragmentsOf(document), variableValues: { sources: {}, coerced } },
      document,
      getOperationAST(document),
    );
}

const mostly = (usual, ...rare) => fc.oneof({ arbitrary: usual, weight: 8 }, fc.constantFrom(...rare));
const { row } = fc.letrec((tie) => ({
  row: fc.record({
    id: mostly(fc.oneof(fc.string(), fc.nat()), null),
    name: fc.option(fc.string({ unit: 'binary' })),
    count: mostly(fc.integer(), null, 2 ** 40, 1.5),
    ratio: fc.option(fc.double()),
    ok: fc.option(fc.boolean()),
    side: mostly(fc.constantFrom('BUY', 'SELL', null), 'HOLD'),
    extra: fc.jsonValue({ maxDepth: 2 }),
    tags: fc.option(fc.array(mostly(fc.string(), null), { maxLength: 2 })),
    grid: mostly(fc.array(fc.array(fc.option(fc.integer()), { maxLength: 2 }), { maxLength: 2 }), 'no list'),
    child: fc.oneof({ maxDepth: 2 }, fc.constant(null), tie('row')),
    children: fc.oneof({ maxDepth: 1 }, fc.constant(null), fc.array(fc.option(tie('row')), { maxLength: 2 })),
  }),
}));

const directive = fc.constantFrom(
  '',
  '',
  '',
  '@skip(if: $a)',
  '@include(if: $b)',
  '@skip(if: true)',
  '@skip(if: $b) @include(if: $a)',
);
const field = (...names: string[]) =>
  fc
    .tuple(fc.constantFrom(...names), fc.constantFrom('', '', 'x', '__'))
    .map(([name, prefix]) => (prefix ? `${prefix}${name}: ${name}` : name));
const { set } = fc.letrec((tie) => ({
  set: fc.array(tie('selection'), { minLength: 1, maxLength: 4 }).map((all) => `{ ${all.join(' ')} }`),
  selection: fc
    .oneof(
      { maxDepth: 3 },
      fc.tuple(
        field('id', 'name', 'count', 'ratio', 'ok', 'side', 'extra', 'tags', 'grid', '__typename'),
        directive,
      ),
      fc.tuple(fc.constantFrom('...Own', '...Shared', '__proto__: name'), directive),
      fc.tuple(field('child', 'children'), directive, tie('set')),
      fc.tuple(fc.constantFrom('...', '... on Row'), directive, tie('set')),
    )
    .map((parts) => parts.join(' ')),
}));

test('a compiled selection gives the bytes that graphql-js gives', async () => {
  const paths = { compiled: 0, executed: 0 };
  const property = fc.property(set, fc.array(row, { maxLength: 3 }), (selected, data) => {
    const document = parse(`
      subscription ($a: Boolean!, $b: Boolean!) { all: rows { ...Own @skip(if: $a) ...Shared @skip(if: $b) ... ${selected} } }
      fragment Own on Row { child { name } }
      fragment Shared on Named { __typename name }`);
    expect(validate(schema, document)).toEqual([]);
    const select = selectorFor(document);
    const encoder = createEncoder();
    const update = { data };
    for (const variableValues of [
      { a: true, b: false },
      { a: false, b: true },
      { a: true, b: true },
    ]) {
      const expected = executeSync({ schema, document, variableValues, rootValue: update });
      const selection = select(variableValues);
      const projected = encoder.project(selection, update);
      expect(projected?.json).toBe(expected.errors ? undefined : JSON.stringify(expected));
      expect(encoder.encode(selection, update, () => expected).json).toBe(Message.of(expected).json);
      paths[projected ? 'compiled' : 'executed']++;
    }
  });
  await fc.assert(property, { seed: 4, numRuns: 250 });
  expect(paths.compiled).toBeGreaterThan(500);
  expect(paths.executed).toBeGreaterThan(30);
});

test('promise 4: an audience shares one selection and one message, whatever its root arguments', () => {
  const document = parse('subscription ($n: Int, $a: Boolean!) { rows(n: $n) { id name @skip(if: $a) } }');
  const select = selectorFor(document);
  expect(select({ n: 1, a: true })).toBe(select({ n: 2, a: true }));
  expect(select({ n: 1, a: true })).not.toBe(select({ n: 1, a: false }));
  const encoder = createEncoder();
  const update = { data: [{ id: 1 }] };
  const message = encoder.project(select({ a: true }), update);
  expect(message?.json).toBe('{"data":{"rows":[{"id":"1"}]}}');
  expect(encoder.project(select({ a: true }), update)).toBe(message);
});

test("a selection that reaches a user's resolver is not shared", () => {
  const document = parse('subscription { rows { child { personal } } }');
  expect(selectorFor(document)()).toBeUndefined();
});

test.each([999, 1000, 1001, 2000, 2001])(
  'a list of %i rows is whole, up to the limit in bytes and no further',
  (length) => {
    const selection = selectorFor(parse('subscription { rows { name } }'))();
    const data = Array.from({ length }, (_, n) => ({ name: `é${n}` }));
    const bytes = Buffer.byteLength(JSON.stringify(data));
    const project = (maxResultBytes) => createEncoder({ maxResultBytes }).project(selection, { data });
    expect(project(bytes).json).toBe(JSON.stringify({ data: { rows: data } }));
    expect(() => project(bytes - 1)).toThrow(expect.objectContaining({ code: 'RESULT_TOO_LARGE' }));
  },
);

test('promise 7: a message that passes its limit is given up there, and once for its audience', () => {
  const selection = selectorFor(parse('subscription { rows { name } }'))();
  let reads = 0;
  const row = Object.defineProperty({}, 'name', { get: () => `${++reads}`.padEnd(100) });
  const update = { data: Array(100_000).fill(row) };
  const encoder = createEncoder({ maxResultBytes: '10kb' });
  for (const _ of [1, 2]) expect(() => encoder.project(selection, update)).toThrow(/too large/);
  expect(reads).toBeLessThan(100);
});

test('the errors of rows that were left out go beside the data', () => {
  const selection = selectorFor(parse('subscription { rows { id } }'))();
  const update = { data: [{ id: 1 }], rowErrors: [new ClientError('QUERY_FAILED', 'A row was left out.')] };
  expect(JSON.parse(createEncoder().project(selection, update).json)).toEqual({
    errors: [{ message: 'A row was left out.', extensions: { code: 'QUERY_FAILED' } }],
    data: { rows: [{ id: '1' }] },
  });
});
