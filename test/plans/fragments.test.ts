import { basename } from 'node:path';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { startNode } from '../changes/tenants.ts';
import { post } from '../support/clients.ts';
import { openDatabase, planSchema } from '../support/plans.ts';
import { startProxy } from '../support/proxy.ts';
import { range, serve, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse(
  `CREATE TABLE visits (site UInt32, ts DateTime, country String, n UInt32) ENGINE = MergeTree ORDER BY site`,
  `INSERT INTO visits VALUES (1, '2026-01-01 20:00:00', 'de', 1), (1, '2026-01-02 01:00:00', 'cn', 2), (2, 0, 'de', 4)`,
  ...['a1', 'a2', 'b1', 'b2'].map(
    (name) => `CREATE TABLE ${name} (id UInt32, n UInt32) ENGINE = MergeTree ORDER BY id`,
  ),
);
afterEach(() => void vi.useRealTimers());

const live = (signature: string, sql: string, more = '') =>
  `type Subscription { ${signature} @live(${more} sql: ${JSON.stringify(sql)}) }`;
const filesOf = (files) => (typeof files === 'string' ? { 'views.graphql': files } : files);

async function ask(files, field: string, options = {}) {
  const { data, errors } = await post(
    (await serve(clickhouse, filesOf(files), options)).url,
    `{ value: ${field} }`,
  );
  return errors ? `${errors[0].extensions.code}: ${errors[0].message}` : data.value;
}

/** Each problem as `file:line: message mend`. */
async function problemsIn(files) {
  const database = openDatabase(clickhouse.url);
  const planned = planSchema(database, filesOf(files)).finally(database.close);
  return planned.then(
    () => [],
    ({ problems }) =>
      problems.map(({ place, message, mend }) => `${basename(place.file)}:${place.line}: ${message} ${mend}`),
  );
}

describe('{name:SQL} of a file', () => {
  const VIEW = live('v(site: Int!): Int!', 'SELECT sum(n) FROM visits WHERE {own:SQL} AND n > 0');

  test.each([
    ['at the top of the folder', { 'deep/views.graphql': VIEW, 'own.sql': 'site = {site:UInt32}' }],
    [
      'beside the schema file, first',
      { 'deep/views.graphql': VIEW, 'deep/own.sql': 'site = {site:UInt32}', 'own.sql': '0' },
    ],
    [
      'within another',
      { 'views.graphql': VIEW, 'own.sql': '{column:sql} = {site:UInt32}', 'column.sql': 'site' },
    ],
    [
      'as editors save it',
      { 'views.graphql': VIEW, 'own.sql': '\ufeff-- 站点\r\nsite = { site : UInt32 }; -- the end\r\n' },
    ],
  ])('is found %s', async (_, files) => {
    expect(await ask(files, 'v(site: 1)')).toBe(3);
  });

  test('is text within a string or a comment', async () => {
    expect(await ask(live('v: String!', "SELECT '{no:SQL}' -- {none:SQL}"), 'v')).toBe('{no:SQL}');
  });

  test.each([
    [
      'missing',
      {},
      /^views.graphql:1: v: \{own:SQL\} names no enum argument, and there is no \S+own.sql. +Create that file/,
    ],
    ['missing within another', { 'own.sql': '1 AND\n{other:SQL}' }, /^own.sql:2: v: \{other:SQL\} names no/],
    [
      'circular',
      { 'own.sql': '{a:SQL}', 'a.sql': '\n\n{own:SQL}' },
      /^a.sql:3: v: \{own:SQL\} includes itself: own → a → own. +Move/,
    ],
    ['misspelt', { 'own.sql': 'site = {site:UInt32}\nAND contry = 1' }, /^own.sql:2: .*contry/],
    ['malformed', { 'own.sql': 'site = {site:UInt32}\n\nAND = 1' }, /^own.sql:3: v: Syntax error/],
    [
      'short of an argument',
      { 'own.sql': 'site = {site:UInt32}\nAND n = {n:UInt8}' },
      /^own.sql:2: .*Add the argument n: Int!/,
    ],
  ])('that is %s is reported at its file and line', async (_, files, problem) => {
    expect(await problemsIn({ 'views.graphql': VIEW, ...files })).toEqual([expect.stringMatching(problem)]);
  });

  test('leaves the lines after it where they are', async () => {
    const view =
      'type Subscription { v: Int! @live(sql: """\nSELECT 1 FROM visits WHERE {own:SQL}\nAND nope""") }';
    expect(await problemsIn({ 'views.graphql': view, 'own.sql': '1\nAND\n1' })).toEqual([
      expect.stringMatching(/^views.graphql:3: /),
    ]);
  });

  test('cannot double its way to a huge statement', async () => {
    const files = Object.fromEntries(
      range(40).map((n) => [`f${n}.sql`, `{f${n + 1}:SQL} + {f${n + 1}:SQL}`]),
    );
    const all = { ...files, 'f40.sql': '1', 'views.graphql': live('v: Int!', 'SELECT {f0:SQL}') };
    expect(await problemsIn(all)).toEqual([expect.stringContaining('more than 262144 characters')]);
  });

  test('takes effect on a reload', async () => {
    const gateway = await serve(clickhouse, {
      'views.graphql': live('v: Int!', 'SELECT {n:SQL}'),
      'n.sql': '1',
    });
    await post(gateway.url, '{ v }');
    gateway.folder.write('n.sql', '2');
    await gateway.reload();
    expect((await post(gateway.url, '{ v }')).data).toEqual({ v: 2 });
  });
});

describe('{name:SQL} of an enum', () => {
  const TABLES = `enum Letter { A @value(is: "'a'")  B @value(is: "'b'") }  enum Digit { ONE @value(is: "'1'")  TWO @value(is: "'2'") }`;
  const CHOSEN = "merge(concat('^', {letter:SQL}, {digit:SQL}, '$'))";
  const CHOICES = 'letter: Letter! = A, digit: Digit! = ONE';

  test('is its spelling, which may hold parameters and includes', async () => {
    const files = {
      'views.graphql': `enum Metric { ROWS @value(is: "count()")  OWN @value(is: "sumIf(n, {own:SQL})") }
        ${live('v(metric: Metric!, site: Int! = 1): String!', "SELECT concat({metric:String}, ' ', toString({metric:SQL})) FROM visits")}`,
      'own.sql': 'site = {site:UInt32}',
    };
    expect([await ask(files, 'v(metric: ROWS)'), await ask(files, 'v(metric: OWN, site: 2)')]).toEqual([
      'count() 3',
      'sumIf(n, {own:SQL}) 4',
    ]);
  });

  test.each([
    ['v(by: String!): Int!', /v: \{by:SQL\} names no enum argument.*A client's text never becomes SQL/],
    ['v(by: [By!]!): Int!', /A client's text never becomes SQL/],
    ['v(by: By): Int!', /"by" can be null.*Write By! instead of By/],
    [
      'v(by: By!): Int!',
      /^views.graphql:5: v: Int! cannot be read from Float64. This is when \{by\} is MEAN. Declare it as Float/,
    ],
    ['v(by: By!): Float', /^views.graphql:4: .*nope.* \{by\} is BROKEN/],
  ])('check refuses %s', async (signature, problem) => {
    const by =
      'enum By {\n SUM @value(is: "sum(n)")\n MEAN @value(is: "avg(n)")\n BROKEN @value(is: "max(nope)") }\n';
    expect(await problemsIn(by + live(signature, 'SELECT {by:SQL} FROM visits'))).toContainEqual(
      expect.stringMatching(problem),
    );
  });

  test('checking grows with the number of values, and not with their product', async () => {
    const proxy = await startProxy(clickhouse.url);
    const database = openDatabase(proxy.url);
    onTestFinished(() => database.close().then(proxy.stop));
    const digits = `enum Digit { ${range(5).map((n) => `D${n} @value(is: "${n}")`)} }`;
    const names = range(6).map((n) => `d${n}`);
    await planSchema(
      database,
      digits +
        live(
          `v(${names.map((name) => `${name}: Digit!`)}): Int!`,
          `SELECT ${names.map((name) => `{${name}:SQL}`).join(' + ')}`,
        ),
    );
    expect(proxy.seen('DESCRIBE')).toHaveLength(1 + 6 * 4);
  });

  test('a combination that the start has not checked is checked before it runs', async () => {
    const schema = `
      enum Key { ID @value(is: "id")  N @value(is: "n") }  enum Cut { NONE @value(is: "ORDER BY")  TOP @value(is: "LIMIT 1 BY") }
      ${live('v(id: Int!, cut: Cut! = NONE, key: Key! = ID): [Int!]!', 'SELECT id, n FROM a1 WHERE id IN {id:Array(UInt32)} {cut:SQL} {key:SQL}', 'batchBy: "id"')}`;
    const gateway = await serve(clickhouse, schema);
    const { errors } = await post(gateway.url, '{ v(id: 1, cut: TOP, key: N) }');
    expect(errors[0]).toMatchObject({
      extensions: { code: 'QUERY_FAILED' },
      message: expect.stringContaining('{cut} is TOP and {key} is N'),
    });
    expect(gateway.logs.map(({ cause }) => cause)).toContainEqual(
      expect.stringContaining('LIMIT BY or DISTINCT ON leaves out id'),
    );
    expect([await gateway.queries('v'), (await post(gateway.url, '{ v(id: 1, cut: TOP) }')).data]).toEqual([
      0,
      { v: [] },
    ]);
  });

  test('a view, a lookup and a feed follow a table that only a combination reads', async () => {
    const node = await startNode(
      `${TABLES} type Row { id: Int!
        n(${CHOICES}): [Int!]! @lookup(from: "id", to: "id", sql: "SELECT id, n FROM ${CHOSEN} WHERE id IN {id:Array(UInt32)}") }
      type Subscription {
        v(${CHOICES}): Int! @live(sql: "SELECT sum(n) FROM ${CHOSEN}")
        rows: [Row!]! @live(sql: "SELECT 1 AS id")
        log(${CHOICES}): [Row!]! @feed(cursor: ["ts", "id"], grace: "1h", sql: "SELECT toDateTime(n) AS ts, id FROM ${CHOSEN}")
      }`,
      clickhouse.readonlyUrl,
    );
    const [view, usual, rows, log] = await Promise.all(
      [
        'v(letter: B, digit: TWO)',
        'v',
        'rows { n(letter: B, digit: TWO) usual: n }',
        'log(letter: B, digit: TWO) { id }',
      ].map(node.watch),
    );
    const now = Math.floor(Date.now() / 1000);
    await clickhouse.sql(`INSERT INTO b2 VALUES (1, ${now})`);
    await Promise.all([view.shows(now), rows.shows([{ n: [now], usual: [] }]), log.shows([{ id: 1 }])]);
    expect(usual.values()).toEqual([0]);
    expect((await node.status()).views.find(({ name }) => name === 'v')).toMatchObject({
      instances: 2,
      subscribers: 2,
    });
  });

  test('promise 7: a statement is charged to the client that first asks for it, until it has been idle', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true });
    const gateway = await serve(
      clickhouse,
      TABLES + live(`v(${CHOICES}): Int!`, `SELECT count() FROM ${CHOSEN}`),
    );
    await post(gateway.url, '{ v(digit: TWO) }');
    expect(await gateway.metric('livehouse_client_bytes')).toBeGreaterThan(200_000);
    await until(async () => (await gateway.metric('livehouse_instances')) === 0);
    await vi.advanceTimersByTimeAsync(121_000);
    expect(await gateway.metric('livehouse_client_bytes')).toBe(0);
    expect((await post(gateway.url, '{ v(digit: TWO) }')).data).toEqual({ v: 0 });
  });
});

describe('{input.field:Type}', () => {
  const INPUTS = `enum Direction { ASC DESC }
    input Place { countries: [String!] }
    input Paging { limit: Int! = 2  order: Direction! = ASC }
    input Filters { site: Int  place: Place  paging: Paging }`;
  const SQL = `SELECT n FROM visits WHERE ({f.site:Nullable(UInt32)} IS NULL OR site = {f.site:Nullable(UInt32)})
    AND (empty({f.place.countries:Array(String)}) OR country IN {f.place.countries:Array(String)})
    ORDER BY n {f.paging.order:SQL} LIMIT {f.paging.limit:UInt8}`;
  const SCHEMA = INPUTS + live('v(f: Filters): [Int!]!', SQL);

  test.each([
    ['v', [1, 2]],
    ['v(f: null)', [1, 2]],
    ['v(f: { site: 2 })', [4]],
    ['v(f: { place: { countries: ["de"] }, paging: { order: DESC } })', [4, 1]],
    ['v(f: { place: null, paging: { limit: 3 } })', [1, 2, 4]],
    ['v(f: { site: -1 })', expect.stringMatching(/^BAD_USER_INPUT: Invalid "f.site"/)],
  ])('%s gives %j', async (field, value) => {
    expect(await ask(SCHEMA, field)).toEqual(value);
  });

  test.each([
    ['{f.cite:UInt8}', 'f: One!', /\{f.cite\} has no argument of that name. +Did you mean "f.site"/],
    ['{f.site:UInt8}', 'f: One', /"f.site" is null when "f" is left out.*Write One! instead of One/],
    ['{f.site:UInt8}', 'f: [One!]!', /Make "f" one input object/],
    ['{f.site:UInt8}', 'f: Two!', /the argument "f.other" is not used by the SQL/],
    ['{f.site:String}', 'f: One!', /"f.site" is Int!, which cannot fill String/],
  ])('check refuses %s with %s', async (parameter, argument, problem) => {
    const inputs = 'input One { site: Int! } input Two { site: Int!  other: Int }';
    expect(
      await problemsIn(inputs + live(`v(${argument}): String`, `SELECT toString(${parameter})`)),
    ).toContainEqual(expect.stringMatching(problem));
  });
});

describe('TimeZone', () => {
  const SCHEMA = `input In { country: TimeZone! }  type Mutation { add(rows: [In!]!): Int! @insert(table: "visits") }
    ${live('v(tz: TimeZone! = "UTC"): [Date!]!', 'SELECT DISTINCT toDate(ts, {tz:String}) AS day FROM visits WHERE site = 1 ORDER BY day')}`;
  const options = () => ({ clickhouseUrl: clickhouse.url });

  test.each([
    ['v', ['2026-01-01', '2026-01-02']],
    ['v(tz: "Asia/Shanghai")', ['2026-01-02']],
    ...['Mars/Olympus', '', 'utc', '+08:00', '../../etc/passwd', "UTC'"].map((zone) => [
      `v(tz: ${JSON.stringify(zone)})`,
      expect.stringMatching(/^BAD_USER_INPUT: Invalid "tz": .*time zone/),
    ]),
  ])('%s gives %j', async (field, value) => {
    expect(await ask(SCHEMA, field, options())).toEqual(value);
  });

  test('is checked in an insert and in a default too', async () => {
    const gateway = await serve(clickhouse, SCHEMA, options());
    const { errors } = await post(gateway.url, 'mutation { add(rows: [{ country: "Nowhere" }]) }');
    expect(errors[0].extensions.code).toBe('BAD_USER_INPUT');
    expect(await problemsIn(SCHEMA.replace('"UTC"', '"Nowhere"'))).toEqual([
      expect.stringContaining('the default of "tz" would be refused'),
    ]);
  });
});
