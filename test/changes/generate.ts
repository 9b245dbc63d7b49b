// Tables, queries and changes for the differential test. Every step of a query gives the same four columns.

const DAY = 86_400;
export const START = 1_700_000_000;
/** The first is each type's default, which outer joins and ROLLUP make up. */
export const TENANTS = [0, 1, 2, 3];

const KEYS = {
  UInt32: (n) => String(n),
  'LowCardinality(String)': (n) => ['', "it's", '租户', 'a,b'][n] ?? `other ${n}`,
  UUID: (n) => `00000000-0000-0000-0000-00000000000${n === 3 ? 'a' : n}`,
};

export const LAYOUTS = [
  { key: 'UInt32', time: 'DateTime', engine: 'MergeTree PARTITION BY toDate(ts) ORDER BY (tenant, ts)' },
  { key: 'UUID', time: 'DateTime', engine: 'ReplacingMergeTree ORDER BY (tenant, ts)', isMerging: true },
  { key: 'LowCardinality(String)', time: "DateTime64(3, 'Asia/Tokyo')", engine: 'MergeTree ORDER BY ts' },
  {
    key: 'UInt32',
    time: 'DateTime',
    engine: 'SummingMergeTree(n) ORDER BY (site, tenant, ts)',
    isMerging: true,
    isRollup: true,
  },
  { key: 'UInt32', time: 'DateTime', engine: 'ReplacingMergeTree ORDER BY site', isMerging: true },
];

export const keyOf = (layout, n: number) => KEYS[layout.key](n);
export const literalOf = (layout, n: number) => `'${keyOf(layout, n).replaceAll("'", "\\'")}'`;

export function tablesOf(layout) {
  const columns = `(tenant ${layout.key}, site ${layout.key}, ts ${layout.time}, n Int64)`;
  return [
    ...['t', 'spare'].map(
      (name) => `CREATE TABLE ${name} ${columns} ENGINE = ${layout.engine} SETTINGS index_granularity = 4`,
    ),
    `CREATE TABLE d ${columns} ENGINE = MergeTree ORDER BY site`,
    `CREATE TABLE raw ${columns} ENGINE = MergeTree ORDER BY ts`,
    // It gives a row to another tenant than the one that it was written for.
    'CREATE MATERIALIZED VIEW rollup TO t AS SELECT r.site AS tenant, r.tenant AS site, ts, n FROM raw AS r',
    'CREATE VIEW everyone AS SELECT * FROM t',
    `CREATE VIEW one AS SELECT * FROM t WHERE tenant = {who:${parameterTypeOf(layout)}}`,
  ];
}

export const parameterTypeOf = ({ key }) => (key.startsWith('Low') ? 'String' : key);

export function insertInto(table: string, layout, dice, count = 1 + dice.below(2)) {
  const rows = Array.from({ length: count }, () => {
    const [tenant, site] = [dice.below(6), dice.below(6)].map((n) => literalOf(layout, n));
    return `(${tenant}, ${site}, '${START + dice.below(4) * DAY}', ${dice.pick([-2, -1, 1, 2, 3])})`;
  });
  return `INSERT INTO ${table} VALUES ${rows}`;
}

export function generateQuery(layout, dice, depth = dice.below(3)) {
  const type = parameterTypeOf(layout);
  const own = `tenant = {t:${type}}`;
  const all = 'ORDER BY n, ts, tenant, site';
  const table = () => dice.pick(['t', 't', 'everyone', 'd', layout.isMerging ? 't FINAL' : 't']);
  const column = () => dice.pick(['tenant', 'tenant', 'site']);
  const filters = [
    () => own,
    () => own,
    () => `tenant IN {list:Array(${type})}`,
    () => `${own} AND has({list:Array(${type})}, site)`,
    () => `${own} AND ts >= {from:DateTime} AND ts < {to:DateTime}`,
    () => `ts ${dice.pick(['<', '<='])} {${dice.pick(['from', 'to'])}:DateTime}`,
    () => `${own} OR n = 3`,
  ];
  const filter = () => dice.pick(filters)();
  const join = (from) => {
    const kind = dice.pick(['INNER', 'LEFT', 'RIGHT', 'FULL', 'LEFT ANTI', 'LEFT SEMI']);
    const side = kind.includes(' ') ? 'a' : dice.pick(['a', 'b']);
    const more = dice.pick(['', '', ` AND a.${own}`, ` AND b.${own}`]);
    return `SELECT ${side}.tenant AS tenant, a.site AS site, a.ts AS ts, a.n ${kind.includes(' ') ? '' : '+ 10 * b.n'} AS n
      FROM ${from} AS a ${kind} JOIN (SELECT * FROM ${table()}) AS b ON a.${column()} = b.${column()}${more}`;
  };
  const steps = [
    (from) => `SELECT DISTINCT * FROM ${from}`,
    (from) =>
      `SELECT s.site AS tenant, s.tenant AS site, ts, n FROM ${from} AS s ${dice.pick(['', `WHERE ${own}`])}`,
    (from) => `SELECT * FROM ${from} ${all} LIMIT 8`,
    (from) => `SELECT * FROM ${from} ${all} LIMIT 2 BY ${column()}`,
    (from) =>
      `SELECT tenant, site, ts, sum(s.n) OVER (${dice.pick(['', `PARTITION BY ${column()}`])}) AS n FROM ${from} AS s`,
    (from) =>
      `SELECT tenant, site, max(s.ts) AS ts, sum(s.n) AS n FROM ${from} AS s GROUP BY tenant, site ${dice.pick(['', 'WITH ROLLUP'])}`,
    (from) =>
      `SELECT * FROM ${from} UNION ALL SELECT ${dice.pick(['*', 'site, tenant, ts, n'])} FROM ${table()}`,
    (from) =>
      `SELECT tenant, site, ts, s.n + assumeNotNull((SELECT sum(n) FROM ${table()} ${dice.pick(['', `WHERE ${filter()}`])})) AS n FROM ${from} AS s`,
    (from) => `SELECT * FROM ${from} WHERE site IN (SELECT site FROM ${table()} WHERE ${filter()})`,
    (from) =>
      `SELECT who AS tenant, site, ts, n FROM (SELECT [tenant, site] AS pair, site, ts, n FROM ${from}) ARRAY JOIN pair AS who`,
    join,
    join,
  ];
  const filterAt = dice.pick([depth, depth, dice.below(depth + 1)]);
  let from = dice.below(8) === 0 ? `(SELECT * FROM one(who = {t:${type}}))` : `(SELECT * FROM ${table()})`;
  for (let level = 0; level <= depth; level++) {
    if (level > 0) from = `(${dice.pick(steps)(from)})`;
    if (level === filterAt) from = `(SELECT * FROM ${from} WHERE ${filter()})`;
  }
  return `SELECT toString(arraySort(groupArray((tenant, site, ts, n)))) FROM ${from}`;
}

/** The values of an instance's parameters, as a client sends them and as SQL. */
export function argumentsOf(layout, tenant: number) {
  const [type, others] = [parameterTypeOf(layout), [tenant, (tenant + 2) % 6]];
  const time = (days) => [
    new Date((START + days * DAY) * 1000).toISOString(),
    `toDateTime(${START + days * DAY})`,
  ];
  return {
    t: [keyOf(layout, tenant), `CAST(${literalOf(layout, tenant)} AS ${type})`],
    list: [
      others.map((n) => keyOf(layout, n)),
      `CAST([${others.map((n) => literalOf(layout, n))}] AS Array(${type}))`,
    ],
    from: time(1),
    to: time(2 + (tenant % 2)),
  };
}

/** Each gives the table to announce, and the statements. */
export function changesOf(layout, dice) {
  const insert = (table = layout.isRollup ? 'raw' : 't') => insertInto(table, layout, dice);
  const wait = 'SETTINGS mutations_sync = 1';
  const some = () => `n = ${dice.pick([1, 2])} AND site = ${literalOf(layout, dice.below(6))}`;
  const written = layout.isRollup ? 'raw' : 't';
  const inserts = [
    () => [written, insert()],
    () => [written, insert(), insert()],
    () => ['d', insert('d')],
    () => [written, insert(), 'OPTIMIZE TABLE t FINAL'],
    () => ['raw', insert('raw')],
  ];
  return [
    ...inserts,
    ...inserts,
    ...inserts,
    ...inserts,
    () => ['t', 'OPTIMIZE TABLE t FINAL'],
    () => ['t', insert(), `ALTER TABLE t DELETE WHERE ${some()} ${wait}`],
    () => ['t', `DELETE FROM t WHERE ${some()}`, insert()],
    () => ['t', `ALTER TABLE t UPDATE n = n + 1 WHERE ${some()} ${wait}`],
    () => ['t', insertInto('spare', layout, dice, 30), 'EXCHANGE TABLES t AND spare'],
    () => ['d', 'TRUNCATE d', insertInto('d', layout, dice, 12)],
  ];
}
