// The web analytics recipe as it is, with six panels for each site. The page views in its tile tell which inserts a
// result includes.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type FieldDefinitionNode, parse, print, visit } from 'graphql';
import { SignJWT } from 'jose';
import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import { planCatalog } from '../../src/plans/plan-catalog.ts';
import { schemaFolder } from '../../test/support/gateway.ts';
import { openDatabase } from '../../test/support/plans.ts';
import { LIVEHOUSE, SECRET, startServer } from '../server.ts';
import { ROWS_EACH, ROWS_IN_INSERT } from './dashboards.ts';
import type { Audience, Contender, Workload } from './run.ts';
import { Subscribers } from './subscribers.ts';

const FOLDER = join(import.meta.dirname, '../../recipes/web-analytics');
const DATABASE = 'analytics';
const JOINING_AT_ONCE = 20;
const DAYS = 7;
const PERIOD = { from: new Date(Date.now() - DAYS * 86_400_000).toISOString().slice(0, 10), days: DAYS + 2 };
const PANELS = {
  tile: { selection: '(metric: VIEWS$) { value previous }', args: { metric: 'VIEWS' } },
  series: { selection: '(metric: VISITORS$) { at value }', args: { metric: 'VISITORS', unit: 'DAY' } },
  pages: {
    selection: '($) { path visitors views }',
    args: { by: 'VIEWS', direction: 'DESC', limit: 10, offset: 0 },
  },
  pageCount: { selection: '($)', args: {} },
  bounceRate: { selection: '($)', args: {} },
  funnel: { selection: '(paths: ["/", "/page/1"]$) { path sessions }', args: { paths: ['/', '/page/1'] } },
};
const BOARD_ARGUMENTS = ' siteId: $site, period: $period';
const operationOf = (field: string): string => `subscription ($site: Int!, $period: Period!) { ${field} }`;

export const RECIPE: Workload = {
  panels: ['dashboard'],
  async reset(clickhouse, tenants) {
    const seed = `${DATABASE}.seed_${tenants}`;
    await clickhouse.sql(`CREATE DATABASE IF NOT EXISTS ${DATABASE}`);
    if ((await clickhouse.sql(`EXISTS ${seed}`)) !== '1') {
      await clickhouse.sql(readFileSync(join(FOLDER, 'tables.sql'), 'utf8').replace('events', seed));
      await clickhouse.sql(`INSERT INTO ${seed} SELECT intDiv(number, ${ROWS_EACH}), now() - 60 - rand(1) % (${DAYS} * 86400),
        generateUUIDv4(), rand(2) % 2000, rand(2) % 4000, if(rand(3) % 3 = 0, '/', '/page/' || toString(rand(4) % 50)), 'de', 1
        FROM numbers(${tenants * ROWS_EACH})`);
      await clickhouse.sql(`OPTIMIZE TABLE ${seed} FINAL`);
    }
    await clickhouse.sql(`DROP TABLE IF EXISTS ${DATABASE}.events SYNC`);
    await clickhouse.sql(`CREATE TABLE ${DATABASE}.events CLONE AS ${seed}`);
  },
  insertOf(tenants, seq) {
    const rows = tenants.flatMap((site) =>
      Array(ROWS_IN_INSERT).fill(`(${site},${seq},${seq},'/','de','phone')`),
    );
    return `INSERT INTO ${DATABASE}.events (site_id, visitor_id, session_id, path, country, device) VALUES ${rows}`;
  },
};

/** Turns a site's page views into the number of the last insert that they include. */
function countViews({ shown }: Audience): {
  inserted(tenants: readonly number[], seq: number): void;
  saw(site: number, views: number): void;
} {
  const [seqs, counts] = [new Map<number, number[]>(), new Map<number, number>()];
  function saw(site: number, views: number): void {
    counts.set(site, views);
    const included = seqs.get(site)?.slice(0, (views - ROWS_EACH) / ROWS_IN_INSERT);
    shown('dashboard', site, included?.at(-1) ?? 0);
  }
  return {
    saw,
    inserted(tenants, seq) {
      for (const site of tenants) {
        seqs.set(site, [...(seqs.get(site) ?? []), seq]);
        saw(site, counts.get(site) ?? ROWS_EACH);
      }
    },
  };
}

/** The recipe's files, with each panel as a view of its own. */
function asViews(): Record<string, string> {
  const files = Object.fromEntries(
    readdirSync(FOLDER).map((name) => [name, readFileSync(join(FOLDER, name), 'utf8')]),
  );
  let shared: FieldDefinitionNode['arguments'] = [];
  const document = visit(parse(files['views.graphql'] as string), {
    FieldDefinition(node) {
      if (node.name.value === 'dashboard') shared = node.arguments;
      if (node.name.value in PANELS)
        return { ...node, arguments: [...(shared ?? []), ...(node.arguments ?? [])] };
      return node.name.value === 'dashboard' ? null : undefined;
    },
  });
  return { ...files, 'views.graphql': print(document).replace('type Dashboard', 'type Subscription') };
}

/** One user with a socket and a token for each site. `sitesOf` says how many sites a user's token lists. */
export function recipe({ isBoard = true, sitesOf = (_user: number): number => 1 } = {}): Contender {
  return async (stage, audience) => {
    const folder = isBoard ? undefined : schemaFolder(asViews());
    const schema = folder?.path ?? FOLDER;
    const server = await startServer(stage, { ...LIVEHOUSE, schema, withTokens: true, database: DATABASE });
    folder?.remove();
    const subscribers = new Subscribers(server);
    const { inserted, saw } = countViews(audience);
    const panels = Object.entries(PANELS).map(([name, { selection }]) =>
      (name + selection.replace('$', () => (isBoard ? '' : BOARD_ARGUMENTS))).replace('()', ''),
    );
    const fields = isBoard ? [`dashboard(${BOARD_ARGUMENTS}) { ${panels} }`] : panels;

    async function watch(site: number): Promise<void> {
      const sites = Array.from({ length: sitesOf(site) }, (_, at) => (site + 7 * at) % audience.tenants);
      const token = new SignJWT({ sub: `user ${site}`, sites }).setProtectedHeader({ alg: 'HS256' });
      const subscribe = subscribers.connect(await token.sign(Buffer.from(SECRET)));
      type Tile = { tile?: { value: number } };
      const show = (data: Tile & { dashboard?: Tile }): void => {
        const { tile } = data.dashboard ?? data;
        if (tile) saw(site, tile.value);
      };
      await Promise.all(fields.map((field) => subscribe(operationOf(field), { site, period: PERIOD }, show)));
    }
    for (let first = 0; first < audience.tenants; first += JOINING_AT_ONCE)
      await Promise.all(Array.from({ length: JOINING_AT_ONCE }, (_, at) => watch(first + at)));
    return {
      inserted(tenants, seq) {
        void server.notify('events');
        inserted(tenants, seq);
      },
      [Symbol.asyncDispose]: () => subscribers[Symbol.asyncDispose](),
    };
  };
}

/** Is told which sites got rows, and runs their six queries side by side. They may disagree. */
export const recipeFloor: Contender = async ({ clickhouse }, audience) => {
  const database = openDatabase(`${clickhouse.url}/${DATABASE}`);
  const [board] = (await planCatalog(database, loadCatalog(FOLDER))).boards;
  const { inserted, saw } = countViews(audience);

  async function refresh(siteId: number): Promise<void> {
    const [tile] = await Promise.all(
      [...(board?.panels ?? [])].map(async ([name, { bind, variants }]) => {
        const params = bind({
          siteId,
          period: PERIOD,
          tz: 'UTC',
          ...PANELS[name as keyof typeof PANELS].args,
        });
        return database.rows({ sql: (await variants.planFor(params)).sql, params });
      }),
    );
    saw(siteId, Number(tile?.[0]?.[0]));
  }
  return {
    inserted(tenants, seq) {
      inserted(tenants, seq);
      for (const site of tenants) void refresh(site);
    },
    [Symbol.asyncDispose]: database.close,
  };
};
