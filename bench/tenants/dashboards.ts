// The tables and panels of the tenant benchmarks. Each insert has a number, `seq`, and each panel shows the highest
// that it has had, so that a result tells which inserts it includes.
import type { TestClickHouse } from '../../test/support/clickhouse.ts';
import type { Workload } from './run.ts';

export const ROWS_EACH = 10_000;
export const ROWS_IN_INSERT = 10;
const WEEK = 'ts >= toStartOfDay(now()) - INTERVAL 7 DAY';

export interface Dashboard {
  readonly keyType: 'UInt32' | 'UUID' | 'String';
  readonly sortKey: string;
  readonly partitionKey?: string;
  /** What follows the condition on the tenant. */
  readonly filter: string;
  readonly isBatched?: boolean;
  readonly kind: 'views' | 'rollup' | 'feed';
}

export const USUAL: Dashboard = { keyType: 'UInt32', sortKey: '(tenant, ts)', filter: WEEK, kind: 'views' };

export const VARIANTS: Readonly<Record<string, Dashboard>> = {
  'UUID keys': { ...USUAL, keyType: 'UUID' },
  'String keys': { ...USUAL, keyType: 'String' },
  'Two filter columns': { ...USUAL, filter: `site = {site:UInt8} AND ${WEEK}` },
  'Not sorted by tenant': { ...USUAL, sortKey: 'ts', filter: 'ts >= toStartOfDay(now())' },
  'Partitioned by month': { ...USUAL, partitionKey: 'toYYYYMM(ts)' },
  'A rollup behind a materialized view': { ...USUAL, kind: 'rollup' },
  'A five-minute window': { ...USUAL, filter: 'ts >= now() - INTERVAL 5 MINUTE' },
  '500 feeds': { ...USUAL, kind: 'feed' },
};

export interface Panel {
  readonly name: string;
  readonly sql: string;
  readonly fields: Readonly<Record<string, string>>;
}

export function keyOf({ keyType }: Dashboard, tenant: number): string {
  if (keyType === 'UInt32') return String(tenant);
  return keyType === 'UUID'
    ? `00000000-0000-0000-0000-${String(tenant).padStart(12, '0')}`
    : `shop-${tenant}`;
}

export function panelsOf({ keyType, filter, kind, isBatched }: Dashboard): Panel[] {
  const own = isBatched ? `tenant IN {tenant:Array(${keyType})}` : `tenant = {tenant:${keyType}}`;
  const rows = `FROM visits WHERE ${own} AND ${filter}`;
  if (kind === 'feed') {
    return [
      {
        name: 'log',
        fields: { path: 'String!' },
        sql: `SELECT tenant, ts, seq, visitor, path FROM visits WHERE ${own}`,
      },
    ];
  }
  if (kind === 'rollup') {
    const sql = `SELECT tenant, sum(n) AS views, max(last) AS seq FROM daily WHERE ${own} AND day >= today() - 7 GROUP BY tenant`;
    return [{ name: 'totals', fields: { views: 'Int!' }, sql }];
  }
  return [
    {
      name: 'totals',
      fields: { views: 'Int!', visitors: 'Int!' },
      sql: `SELECT tenant, count() AS views, uniq(visitor) AS visitors, max(seq) AS seq ${rows} GROUP BY tenant`,
    },
    {
      name: 'top',
      fields: { path: 'String!', views: 'Int!' },
      sql: `SELECT tenant, path, count() AS views, max(seq) AS seq ${rows}
        GROUP BY tenant, path ORDER BY views DESC, path LIMIT 5 BY tenant`,
    },
    {
      name: 'bounces',
      fields: { rate: 'Float' },
      sql: `SELECT tenant, avg(pages = 1) AS rate, max(last) AS seq
        FROM (SELECT tenant, count() AS pages, max(seq) AS last ${rows} GROUP BY tenant, visitor) GROUP BY tenant`,
    },
  ];
}

export function schemaOf(dashboard: Dashboard): string {
  const directive =
    dashboard.kind === 'feed'
      ? '@feed(cursor: ["ts", "seq", "visitor"], grace: "5s",'
      : `@live(${dashboard.isBatched ? 'batchBy: "tenant",' : ''}`;
  const panels = panelsOf(dashboard);
  const types = panels.map(
    ({ name, fields }) =>
      `type Row_${name} { seq: Int! ${Object.entries(fields).map((field) => field.join(': '))} }`,
  );
  const fields = panels.map(
    ({ name, sql }) =>
      `${name}(tenant: ID! ${sql.includes('{site:') ? 'site: Int! = 1' : ''}): [Row_${name}!]! ${directive} sql: ${JSON.stringify(sql)})`,
  );
  return `${types.join('\n')}\ntype Subscription {\n${fields.join('\n')}\n}`;
}

export function workloadOf(dashboard: Dashboard): Workload {
  return {
    panels: panelsOf(dashboard).map(({ name }) => name),
    reset: (clickhouse, tenants) => resetTables(clickhouse, dashboard, tenants),
    insertOf: (tenants, seq) => insertOf(dashboard, tenants, seq),
  };
}

/** Tables in the same state for every run. Their rows are made once for each size and layout. */
async function resetTables(clickhouse: TestClickHouse, dashboard: Dashboard, tenants: number): Promise<void> {
  const { keyType, sortKey, partitionKey = 'tuple()', kind, filter } = dashboard;
  const seed = `seed_${tenants}_${keyType}_${(sortKey + partitionKey).replace(/\W/g, '')}`;
  const key = {
    UInt32: 'n',
    UUID: "'00000000-0000-0000-0000-' || leftPad(toString(n), 12, '0')",
    String: "'shop-' || toString(n)",
  }[keyType];
  const isMade = (await clickhouse.sql(`EXISTS ${seed}`)) === '1';
  const statements = [
    'DROP TABLE IF EXISTS rolling',
    ...(isMade
      ? []
      : [
          `CREATE TABLE ${seed} (tenant ${keyType}, site UInt8, ts DateTime64(3), visitor UInt32,
            path LowCardinality(String), seq UInt32) ENGINE = MergeTree PARTITION BY ${partitionKey} ORDER BY ${sortKey}`,
          // The front page is each tenant's top page, and new rows go there.
          `INSERT INTO ${seed} WITH intDiv(number, ${ROWS_EACH}) AS n SELECT ${key}, 1, now() - 60 - rand(1) % (7 * 86400),
            rand(2) % 4000, if(rand(3) % 3 = 0, '/', '/page/' || toString(rand(4) % 50)), 0 FROM numbers(${tenants * ROWS_EACH})`,
          `OPTIMIZE TABLE ${seed} FINAL`,
        ]),
    'DROP TABLE IF EXISTS visits SYNC',
    `CREATE TABLE visits CLONE AS ${seed}`,
  ];
  // The seed's rows may be minutes old. These are as dense as they, and leave a moving window during the run.
  if (filter.includes('MINUTE')) {
    statements.push(
      `INSERT INTO visits SELECT number % ${tenants}, 1, now() - rand() % 300, 1, '/', 0 FROM numbers(${5 * tenants})`,
    );
  }
  if (kind === 'rollup') {
    const daily =
      'SELECT tenant, toDate(ts) AS day, path, count() AS n, max(seq) AS last FROM visits GROUP BY ALL';
    statements.push(
      `CREATE OR REPLACE TABLE daily (tenant ${keyType}, day Date, path String, n SimpleAggregateFunction(sum, UInt64),
        last SimpleAggregateFunction(max, UInt32)) ENGINE = AggregatingMergeTree ORDER BY (tenant, day, path)`,
      `INSERT INTO daily ${daily}`,
      `CREATE MATERIALIZED VIEW rolling TO daily AS ${daily}`,
    );
  }
  for (const sql of statements) await clickhouse.sql(sql);
}

function insertOf(dashboard: Dashboard, tenants: readonly number[], seq: number): string {
  const ts = (Date.now() / 1000).toFixed(3);
  const rows = tenants.flatMap((tenant) =>
    Array.from(
      { length: ROWS_IN_INSERT },
      (_, at) => `('${keyOf(dashboard, tenant)}',1,'${ts}',${(seq * 7 + at) % 4000},'/',${seq})`,
    ),
  );
  return `INSERT INTO visits VALUES ${rows}`;
}
