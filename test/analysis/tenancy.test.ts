import { expect, test } from 'vitest';
import { problemsOf, useClickHouse } from '../support/streams.ts';

const clickhouse = useClickHouse(
  'CREATE TABLE events (site UInt32, ts DateTime DEFAULT now(), page UInt32) ENGINE = MergeTree ORDER BY site',
  'CREATE TABLE pages (site UInt32, id UInt32, title String) ENGINE = MergeTree ORDER BY id',
  'CREATE TABLE countries (id UInt32, name String) ENGINE = Memory',
  'CREATE TABLE replaced (site UInt32, id UInt32) ENGINE = ReplacingMergeTree ORDER BY id',
  'CREATE TABLE totals (page UInt32, n UInt64) ENGINE = SummingMergeTree ORDER BY page',
  'CREATE MATERIALIZED VIEW totalling TO totals AS SELECT page, count() AS n FROM events GROUP BY page',
  'CREATE TABLE raw (host UInt32) ENGINE = Null',
  'CREATE TABLE parsed (site UInt32) ENGINE = MergeTree ORDER BY site',
  'CREATE MATERIALIZED VIEW parsing TO parsed AS SELECT host AS site FROM raw',
  'CREATE VIEW everyone AS SELECT * FROM events',
  'CREATE VIEW swapped AS SELECT e.page AS site FROM events AS e',
  'CREATE VIEW own AS SELECT * FROM events WHERE site = {which:UInt32}',
  "CREATE TABLE merged AS events ENGINE = Merge(default, '^events$')",
  "CREATE TABLE narrow (site UInt8) ENGINE = Merge(default, '^events$')",
  "CREATE DICTIONARY titles (id UInt64, title String) PRIMARY KEY id SOURCE(CLICKHOUSE(TABLE 'pages')) LAYOUT(FLAT()) LIFETIME(0)",
  "CREATE TABLE unnamed (page UInt32) ENGINE = Merge(default, '^events$')",
  ...Object.entries({
    by_engine: 'SELECT sum(page) AS n FROM default.unnamed',
    by_function: "SELECT sum(page) AS n FROM merge('default', '^events$')",
    by_lookup: "SELECT length(dictGet('default.titles', 'title', 2)) AS n",
    by_loop: 'SELECT page AS n FROM loop(unnamed) LIMIT 1',
    harmless: 'SELECT count() AS n FROM default.countries',
  }).map(
    ([name, sql]) =>
      `CREATE MATERIALIZED VIEW ${name} REFRESH EVERY 1 DAY APPEND ENGINE = Memory EMPTY AS ${sql}`,
  ),
  `CREATE DICTIONARY by_query (n UInt64, page UInt32) PRIMARY KEY n
    SOURCE(CLICKHOUSE(QUERY 'SELECT page AS n, page FROM merge(''default'', ''^events$'')')) LAYOUT(FLAT()) LIFETIME(0)`,
  ...['id', 'site'].flatMap((key) => [
    `CREATE TABLE rocks_${key} (site UInt32, id UInt32) ENGINE = EmbeddedRocksDB PRIMARY KEY ${key}`,
    `CREATE TABLE join_${key} (site UInt32, id UInt32) ENGINE = Join(ANY, LEFT, ${key})`,
    `CREATE TABLE aged_${key} (site UInt32, id UInt32, day Date) ENGINE = MergeTree ORDER BY ${key} TTL day GROUP BY ${key} SET day = max(day)`,
    `CREATE TABLE summed_${key} (site UInt32, id UInt32, day Date) ENGINE = SummingMergeTree ORDER BY (day, ${key})`,
    `CREATE DICTIONARY dict_${key} (site UInt64, id UInt64) PRIMARY KEY ${key} SOURCE(CLICKHOUSE(TABLE 'pages')) LAYOUT(FLAT()) LIFETIME(0)`,
  ]),
  'CREATE TABLE intake (site UInt32, id UInt32) ENGINE = Null',
  'CREATE MATERIALIZED VIEW replacing TO replaced AS SELECT * FROM intake',
  'CREATE FUNCTION everything AS () -> (SELECT count() FROM events)',
);

const TENANT = 'extend schema @tenant(column: "site")\n';
const OWN = 'site = {site:UInt32}';
const SITE = 'site: Int! @among(claim: "sites")';

async function refusalsOf(sdl: string) {
  const problems = await problemsOf(clickhouse, TENANT + sdl);
  return problems.map(({ place, message, mend }) => `${place.line}: ${message} ${mend}`).join('\n');
}
const viewOf = (sql: string, args = SITE, more = '') =>
  `type Subscription { v(${args}): JSON ${more} @live(sql: """${sql}""") }`;

test.each([
  `SELECT count() FROM events WHERE ${OWN} AND (page = 1 OR page = 2)`,
  `SELECT count() FROM everyone WHERE ${OWN}`,
  `SELECT count() FROM merged WHERE ${OWN}`,
  'SELECT count() FROM own(which = {site:UInt32})',
  `WITH mine AS (SELECT * FROM events WHERE ${OWN}) SELECT (SELECT count() FROM mine) + count() FROM mine`,
  `SELECT n FROM (SELECT site, count() AS n FROM events GROUP BY site) WHERE ${OWN}`,
  `SELECT count() FROM events AS e LEFT JOIN pages AS p ON p.id = e.page AND p.site = e.site WHERE e.${OWN}`,
  `SELECT count() FROM events JOIN countries ON id = page WHERE ${OWN}`,
  `SELECT count() FROM events PREWHERE ${OWN} WHERE page IN (SELECT id FROM pages WHERE ${OWN})`,
  `SELECT count() FROM events AS e JOIN pages AS p ON e.site = p.site JOIN events AS f ON f.site = p.site WHERE e.${OWN}`,
  `SELECT count() FROM events AS e, pages AS p WHERE e.site = p.site AND e.${OWN}`,
  'SELECT sum(n) + {site:UInt32} FROM harmless',
  'SELECT count() + {site:UInt32} FROM countries, numbers(3) AS n',
])('it accepts %s', async (sql) => {
  expect(await refusalsOf(viewOf(sql))).toBe('');
});

test.each([
  ['sites: [Int!]! @claim(name: "sites")', 'site IN {sites:Array(UInt32)}'],
  ['scope: Scope!', 'site = {scope.site:UInt32}'],
])('it accepts a value from %s', async (args, filter) => {
  expect(
    await refusalsOf(`input Scope { ${SITE} } ${viewOf(`SELECT count() FROM events WHERE ${filter}`, args)}`),
  ).toBe('');
});

const UNLIMITED =
  /a read of default.events is not limited to the caller's site. +Join "site = \{site:UInt32\}" to the WHERE/;
test.each([
  ['SELECT count() + {site:UInt32} FROM events', UNLIMITED],
  [`SELECT count() FROM events WHERE ${OWN} OR page = 1`, UNLIMITED],
  [`SELECT countIf(${OWN}) FROM events`, UNLIMITED],
  ['SELECT count() FROM events WHERE site >= {site:UInt32}', UNLIMITED],
  ['SELECT count() FROM events WHERE site = {site:UInt32} + 1', UNLIMITED],
  ['SELECT count() FROM events WHERE page = {site:UInt32}', UNLIMITED],
  [`SELECT count() FROM swapped WHERE ${OWN}`, UNLIMITED],
  [`SELECT count() + everything() FROM events WHERE ${OWN}`, UNLIMITED],
  ['SELECT count() + {site:UInt32} FROM own(which = 7)', UNLIMITED],
  [`SELECT count() FROM narrow WHERE ${OWN}`, UNLIMITED],
  [
    `SELECT count()\nFROM events WHERE ${OWN} AND page IN (\nSELECT page FROM events)`,
    /^4: v: a read of default.events/,
  ],
  [
    `SELECT count() FROM events AS e JOIN pages AS p ON p.id = e.page WHERE e.${OWN}`,
    /a read of default.pages/,
  ],
  [
    `SELECT count() FROM (SELECT * FROM events LIMIT 5) WHERE ${OWN}`,
    /The filter comes after a LIMIT.*Repeat "site = /,
  ],
  [
    `SELECT max(n) FROM (SELECT site, rowNumberInAllBlocks() AS n FROM events) WHERE ${OWN}`,
    /rowNumberInAllBlocks\(\) depends on/,
  ],
  [
    `SELECT count() FROM replaced FINAL WHERE ${OWN}`,
    /combines rows whatever their site. +Put site in its ORDER BY/,
  ],
  [
    'SELECT sum(n) + {site:UInt32} FROM totals',
    /default.totals is filled from default.events, but has no site/,
  ],
  [
    `SELECT any(dictGet('titles', 'title', page)) FROM events WHERE ${OWN}`,
    /default.titles is filled from default.pages/,
  ],
  ...['engine', 'function', 'lookup', 'loop', 'query'].map((way) => [
    `SELECT sum(n) + {site:UInt32} FROM by_${way}`,
    /is filled from default.(events|pages|by_loop, whose query cannot be seen into), but has no site/,
  ]),
  ["SELECT dictGet('dict_site', 'id', {site:UInt32})", /Join it as a table/],
  [
    `SELECT count() FROM events AS e LEFT JOIN pages AS p ON e.site = p.site JOIN events AS f ON f.site = p.site WHERE e.${OWN}`,
    UNLIMITED,
  ],
  ['SELECT sum(rows) + {site:UInt32} FROM system.parts', /system.parts is not a local table/],
  [`SELECT count() FROM loop(events) WHERE ${OWN}`, /what loop\(\) reads cannot be seen/],
  [
    `SELECT count() FROM events WHERE ${OWN} SETTINGS additional_result_filter = '1'`,
    /the setting additional_result_filter/,
  ],
])('it refuses %s', async (sql, refusal) => {
  expect(await refusalsOf(viewOf(sql))).toMatch(refusal);
  expect(await refusalsOf(viewOf(sql, SITE, '@access(allTenants: true)'))).toBe('');
});

test.each([
  ['rocks', 'PRIMARY KEY'],
  ['join', 'join keys'],
  ['aged', "TTL's GROUP BY"],
  ['summed', 'ORDER BY'],
  ['dict', 'PRIMARY KEY'],
])('a table like %s needs the column in its %s', async (table, clause) => {
  const refusalsBy = (key: string) => refusalsOf(viewOf(`SELECT count() FROM ${table}_${key} WHERE ${OWN}`));
  expect(await refusalsBy('id')).toContain(`Put site in its ${clause}.`);
  expect(await refusalsBy('site')).toBe('');
});

test('it does not advise a filter by another claim', async () => {
  const sql = 'SELECT countIf(page = {user:UInt32}) FROM events';
  const USER = 'user: Int! @claim(name: "sub")';
  expect(await refusalsOf(viewOf(sql, USER))).toMatch(
    /Join "site = \{site:Type\}".* gives the caller's site/,
  );
  expect(await refusalsOf(viewOf(`${sql} WHERE ${OWN} OR page = 0`, `${USER}, ${SITE}`))).toMatch(UNLIMITED);
});

test('it refuses a value that no token vouches for', async () => {
  expect(await refusalsOf(viewOf(`SELECT count() FROM events WHERE ${OWN}`, 'site: Int!'))).toMatch(
    /Put @claim or @among on the argument that fills \{site\}. If .* @access\(allTenants: true\)/,
  );
});

test('it sees each choice, and names the one that leaks', async () => {
  const scope = `enum Scope { OWN @value(is: "${OWN}")  ALL @value(is: "1") }`;
  expect(
    await refusalsOf(
      scope + viewOf('SELECT count() FROM events WHERE {scope:SQL}', `${SITE}, scope: Scope!`),
    ),
  ).toMatch(/^2: v: a read of default.events .* \{scope\} is ALL/);
});

test('it holds for panels, feeds and lookups, and an exempt board exempts its panels', async () => {
  const refusals = await refusalsOf(`
    type Row { id: Int! title: String @lookup(from: "id", to: "id", sql: "SELECT id, title FROM pages WHERE id IN {id:Array(UInt32)}") }
    type Board { all: Int! @live(sql: "SELECT count() FROM events")  open: Int! @live(sql: "SELECT count() FROM pages") @access(allTenants: true) }
    type Subscription {
      board: Board! @board
      admin: Board! @board @access(allTenants: true)
      log: [Row!]! @feed(cursor: ["ts", "id"], grace: "1s", sql: "SELECT ts, page AS id FROM events")
    }`);
  expect(refusals.match(/(?<=: )\S+(?=: a read)/g)).toEqual(['Row.title', 'board.all', 'log']);
});

test.each([
  ['events', SITE, /^$/],
  ['events', 'site: Int! @claim(name: "site")  page: Int!', /^$/],
  ['countries', 'id: Int!', /^$/],
  [
    'events',
    'site: Int!',
    /could write any site into default.events. +Fill default.events.site from an input field with @claim/,
  ],
  ['events', 'page: Int! @claim(name: "site")  ts: DateTime', /could write any site/],
  ['raw', 'host: Int!', /could write any site into default.parsed/],
  ['intake', `${SITE}  id: Int!`, /replaced is a ReplacingMergeTree, which combines rows/],
  ['rocks_id', `${SITE}  id: Int!`, /combines rows whatever their site/],
  ['replaced', `${SITE}  id: Int!`, /combines rows whatever their site/],
])('an insert into %s of { %s } gives %s', async (table, fields, refusal) => {
  const mutation = (more = '') =>
    `input In { ${fields} } type Mutation { add(rows: [In!]!): Int! @insert(table: "${table}") ${more} }`;
  expect(await refusalsOf(mutation())).toMatch(refusal);
  expect(await refusalsOf(mutation('@access(allTenants: true)'))).toBe('');
});

test('a column that no table has is refused', async () => {
  const [problem] = await problemsOf(
    clickhouse,
    TENANT.replace('site', 'siteId') + viewOf('SELECT {site:UInt32}'),
  );
  expect(problem).toMatchObject({
    place: { line: 1 },
    message: '@tenant names the column "siteId", which no table has.',
  });
});
