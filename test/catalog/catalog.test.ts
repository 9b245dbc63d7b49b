import { buildSchema, validateSchema } from 'graphql';
import { expect, onTestFinished, test } from 'vitest';
import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import { printPublicSchema } from '../../src/catalog/print-schema.ts';
import { schemaFolder } from '../support/gateway.ts';

function load(files) {
  const folder = schemaFolder(files);
  onTestFinished(folder.remove);
  return loadCatalog(folder.path);
}

/** Each problem as `file:line: message mend`. */
function problemsOf(files): string[] {
  try {
    load(files);
  } catch (error) {
    return error.problems.map(
      ({ place, message, mend = '' }) => `${place.file.split('/').at(-1)}:${place.line}: ${message} ${mend}`,
    );
  }
  return [];
}

const SALES = `
  type Sale { region: String! gmv: Decimal! }
  input SaleInput { gmv: Decimal! = 12345678901234567.89, shop: Int! @claim(name: "shop") }
  type Subscription {
    "Sales by region."
    sales(channel: String! = "web", shop: Int! @claim(name: "shop")): [Sale!]!
      @access(scopes: ["read"]) @live(key: ["region"], sql: "SELECT 'hidden'")
    total: Decimal @live(query: false, sql: "SELECT 'hidden'")
    big: [Sale!]! @feed(cursor: ["ts"], grace: "5s", sql: "SELECT 'hidden'")
  }
  type Mutation { add(rows: [SaleInput!]!): Int! @insert(table: "hidden") }`;

test('each view is served three ways, and each feed two', () => {
  const schema = buildSchema(printPublicSchema(load(SALES)));
  const fieldsOf = (type) =>
    Object.values(schema.getType(type).getFields()).map(
      ({ name, args, type }) => `${name}(${args.map((arg) => arg.name)}): ${type}`,
    );
  expect(fieldsOf('Query')).toEqual(['sales(channel): [Sale!]!']);
  expect(fieldsOf('Subscription').sort()).toEqual([
    'big(last): [Sale!]!',
    'bigUpdates(last,after): BigUpdate!',
    'sales(channel): [Sale!]!',
    'salesUpdates(channel): SalesUpdate!',
    'total(): Decimal',
    'totalUpdates(): TotalUpdate!',
  ]);
  expect(fieldsOf('TotalUpdate')).toEqual([
    'version(): Int!',
    'stale(): Boolean!',
    'asOf(): DateTime!',
    'data(): Decimal',
  ]);
  expect(fieldsOf('SalesUpdate').slice(4)).toEqual([
    'baseVersion(): Int',
    'upserts(): [Sale!]!',
    'deletes(): [SalesKey!]!',
    'order(): [SalesKey!]',
  ]);
  expect(schema.getQueryType().getFields().sales.description).toBe('Sales by region.');
});

test.each([false, true])(
  'no SQL, directive or claim is printed (subgraph: %s), and defaults stay exact',
  (subgraph) => {
    const sdl = printPublicSchema(load(SALES), { subgraph });
    expect(sdl).not.toMatch(/hidden|@live|@feed|@claim|@access|shop/);
    expect(sdl).toContain('gmv: Decimal! = "12345678901234567.89"');
  },
);

test('a schema without any query field is still valid', () => {
  const catalog = load('type Subscription { n: Int @live(query: false, sql: "SELECT 1") }');
  expect(validateSchema(buildSchema(printPublicSchema(catalog)))).toEqual([]);
});

test('root types may have other names', () => {
  const catalog = load('schema { subscription: Live } type Live { n: Int @live(sql: "SELECT 1") }');
  const schema = buildSchema(printPublicSchema(catalog));
  expect(Object.keys(schema.getQueryType().getFields())).toEqual(['n']);
  expect(Object.keys(schema.getType('Live').getFields())).toEqual(['n', 'nUpdates']);
});

test('files are read as people save them', () => {
  const { views } = load({
    'a.graphql':
      '\uFEFFscalar DateTime\r\ntype Subscription {\r\n  a: Int @live(throttle: "1S", sql: """\r\n\r\n    SELECT 1""")\r\n}\r\n',
    '销售/B.GRAPHQL': 'type Subscription { b: Int @live(file: "sql/总额.sql", every: "2 minutes") }',
    '销售/sql/总额.sql': '\uFEFF-- 总额\r\nSELECT 2;\r\n',
    'c.graphql': 'extend type Subscription { c: Int @live(sql: "SELECT 3") }',
    'empty.graphql': '# nothing yet\n',
    'client.graphql': 'subscription { a }',
    '.hidden/old.graphql': 'not a schema',
  });
  expect(views).toMatchObject([
    { name: 'a', sql: 'SELECT 1', throttleMs: 1000, lines: [{ line: 5 }] },
    { name: 'c', throttleMs: 100 },
    {
      name: 'b',
      sql: '-- 总额\nSELECT 2;\n',
      everyMs: 120_000,
      lines: [1, 2, 3].map((line) => ({ file: expect.stringMatching(/总额\.sql$/), line })),
    },
  ]);
});

test('syntax errors in several files are reported together', () => {
  expect(problemsOf({ 'a.graphql': 'type A {\n  a Int }', 'b.graphql': '\n\ntype' })).toEqual([
    expect.stringMatching(/^a.graphql:2: Syntax Error/),
    expect.stringMatching(/^b.graphql:3: Syntax Error/),
  ]);
});

test('unknown names are reported with their near miss', () => {
  const problems = problemsOf(`type Subscription {
    a: Decimel @live(sql: "SELECT 1")
    b: Int @Live(sql: "SELECT 1")
    c: Int @live(sql: "SELECT 1", throtle: "1s")
    d: Int @live(sql: "SELECT 1", throttle: 100)
  }`);
  expect(problems).toEqual([
    expect.stringMatching(/:2: Unknown type "Decimel".*"Decimal"/),
    expect.stringMatching(/:3: Unknown directive "@Live".*"live"/),
    expect.stringMatching(/:4: Unknown argument "throtle".*"throttle"/),
    expect.stringMatching(/:5: Argument "@live\(throttle:\)" has invalid value.*100/),
  ]);
});

test('misused directives are reported together', () => {
  const problems = problemsOf(`type Row { id: Int, n: Int @live(sql: "SELECT 1") }
  type Subscription {
    a: Int @live
    b: Int @live(file: "missing.sql")
    c: Int @live(sql: "SELECT 1", every: "soon")
    d: [Row] @live(sql: "SELECT 1", key: ["Id"])
    e: Row @live(sql: "SELECT 1", key: ["id"])
    f: Int @live(sql: "SELECT 1")
    fUpdates: Int @insert(table: "t")
    g(last: Int): [Row] @feed(sql: "SELECT 1", cursor: ["ts"], grace: "1s")
    h: Int @live(sql: "SELECT 1")
  }
  type Query { h(id: Int @claim(name: "id")): Int }`);
  expect(problems).toEqual(
    [
      /:1: Row.n has @live, which belongs on a field of Subscription/,
      /:3: .*either "sql" or "file"/,
      /:4: .*cannot read its SQL.*missing.sql/,
      /:5: .*"soon" for "every".*such as 100ms/,
      /:6: .*Row has no such field.*"id"/,
      /:7: .*list of objects/,
      /:8: Livehouse adds fUpdates/,
      /:9: .*belongs on a field of Mutation/,
      /:10: Livehouse adds the argument "last"/,
      /:11: Livehouse adds Query.h.*query: false/,
      /:13: .*@claim argument that nothing reads/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test.each([
  ['type P @key(fields: "sku") { id: Int }', '"sku"'],
  ['type P @key(fields: id) { id: Int }', 'must be a string'],
  ['type P { id: Int  n: Int @requires(fields: "id") }', '@external'],
  ['interface I @key(fields: "id") { id: Int } type P implements I { id: Int }', 'missing on implementation'],
  ['type P { id: Int @deprecated(reason: null) }', 'reason'],
  ['type P { id(day: Date! = 20240101): Int }', 'The default of "day" is not valid. Date takes a string'],
  ['input I { n: BigInt = true } type P { id(i: I): Int }', 'The default of "n" is not valid'],
])('a mistake in a directive or a default is reported at its line: %s', (types, message) => {
  const problems = problemsOf(`type Subscription { p: P @live(sql: "SELECT 1") }\n${types}`);
  expect(problems).toEqual([expect.stringMatching(`^views.graphql:2: .*${RegExp.escape(message)}`)]);
});

test('a folder that is missing or empty is named', () => {
  expect(() => loadCatalog('no-such-folder')).toThrow('Cannot read the schema folder no-such-folder');
  expect(() => load({ 'notes.txt': '' })).toThrow('holds no *.graphql file');
  expect(() => load('# soon')).toThrow('declares no view');
});
