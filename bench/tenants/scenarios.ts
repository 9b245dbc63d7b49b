import { type Figure, format, table } from '../report.ts';
import type { Stage } from '../stage.ts';
import { floor, livehouse, polling } from './contenders.ts';
import { type Dashboard, USUAL, VARIANTS, workloadOf } from './dashboards.ts';
import { RECIPE, recipe, recipeFloor } from './recipe.ts';
import { type Contender, type Load, type Measured, run, type Workload } from './run.ts';

const TENANTS = 1000;
const WATCH_INTERVAL_MS = 1000;
/** The runs that vary one thing take this share of the main ones' time. */
const SHORT = 1 / 6;

function usualLoad({ options }: Stage, workload: Workload, share = 1): Load {
  const seconds = Math.ceil(options.tenantSeconds * share);
  return {
    workload,
    tenants: TENANTS,
    active: TENANTS,
    tenantsInInsert: 2,
    insertsPerSecond: 4,
    seconds,
  };
}

/** Keeps a row for each run, and prints them as a table in the end. */
function record(
  stage: Stage,
): Disposable & { run(name: string, contender: Contender, load: Load): Promise<Measured> } {
  const rows = [
    ['', 'Median delay, ms', '95th percentile, ms', 'Million rows read a second', 'ClickHouse cores'],
  ];
  return {
    async run(name, contender, load) {
      const measured = await run(stage, contender, load);
      const { medianMs, p95Ms, rowsPerSecond, cores } = measured;
      rows.push([name, ...[medianMs, p95Ms, rowsPerSecond / 1e6, cores].map(format)]);
      return measured;
    },
    [Symbol.dispose]: () => console.log(`\n${table(rows)}`),
  };
}

function ratio(
  measure: string,
  key: keyof Measured,
  ours: Measured,
  theirs: Measured,
  atMost?: number,
): Figure {
  return { measure, value: ours[key] / theirs[key], unit: 'x', atMost };
}

const BATCHED: Dashboard = { ...USUAL, isBatched: true };
const BOTH = Object.entries({ 'plain SQL': USUAL, batchBy: BATCHED });

/** Three panels for each of 1,000 tenants, of whom two get rows four times a second. */
export async function tenants(stage: Stage): Promise<Figure[]> {
  using runs = record(stage);
  const polled = await runs.run(
    'Batched polling',
    polling(BATCHED),
    usualLoad(stage, workloadOf(BATCHED), SHORT),
  );
  const figures: Figure[] = [];
  for (const [name, dashboard] of BOTH) {
    const load = usualLoad(stage, workloadOf(dashboard));
    const least = await runs.run(`Floor, ${name}`, floor(dashboard), load);
    const ours = await runs.run(`Livehouse, ${name}`, livehouse(dashboard), load);
    figures.push(
      ratio(`${name}: median delay, over the floor`, 'medianMs', ours, least, 2.5),
      ratio(`${name}: 95th percentile, over the floor`, 'p95Ms', ours, least, 5),
      ratio(`${name}: rows read, over the floor`, 'rowsPerSecond', ours, least, 2),
      ratio(`${name}: ClickHouse's CPU, over the floor`, 'cores', ours, least, 2),
      { ...ratio(`${name}: sooner than polling`, 'medianMs', polled, ours), atLeast: 20 },
      { ...ratio(`${name}: fewer rows than polling`, 'rowsPerSecond', polled, ours), atLeast: 20 },
    );
  }
  return figures;
}

/** The same with no announcements, with more idle tenants, and with more tenants in each insert. */
export async function tenantLoads(stage: Stage): Promise<Figure[]> {
  using runs = record(stage);
  const figures: Figure[] = [];
  for (const [name, dashboard] of BOTH) {
    const load = usualLoad(stage, workloadOf(dashboard), SHORT);
    const least = await runs.run(`Floor, ${name}`, floor(dashboard), load);
    const usual = await runs.run(`Livehouse, ${name}`, livehouse(dashboard), load);
    const silent = await runs.run('… with no announcements', livehouse(dashboard, false), load);
    const idle = await runs.run('… with 5,000 tenants', livehouse(dashboard), {
      ...load,
      tenants: 5 * TENANTS,
    });
    figures.push(
      {
        measure: `${name}, no announcements: 95th percentile`,
        value: silent.p95Ms,
        unit: 'ms',
        atMost: WATCH_INTERVAL_MS + 150,
      },
      ratio(`${name}, no announcements: rows read, over the floor`, 'rowsPerSecond', silent, least, 3),
      ratio(`${name}, five times the tenants: rows read`, 'rowsPerSecond', idle, usual, 1.25),
      ratio(`${name}, five times the tenants: ClickHouse's CPU`, 'cores', idle, usual, 1.25),
    );
  }
  for (const tenantsInInsert of [300, TENANTS]) {
    const dashboard = BATCHED;
    const load = { ...usualLoad(stage, workloadOf(dashboard), SHORT), tenantsInInsert, insertsPerSecond: 1 };
    const name = `batchBy, ${format(tenantsInInsert)} tenants in each insert`;
    const least = await runs.run(`Floor, ${name}`, floor(dashboard), load);
    const ours = await runs.run(`Livehouse, ${name}`, livehouse(dashboard), load);
    figures.push(ratio(`${name}: rows read, over the floor`, 'rowsPerSecond', ours, least, 1.5));
  }
  return figures;
}

/** Other tables and other SQL, without `batchBy`. */
export async function tenantShapes(stage: Stage): Promise<Figure[]> {
  using runs = record(stage);
  const figures: Figure[] = [];
  for (const [name, dashboard] of Object.entries(VARIANTS)) {
    const count = dashboard.kind === 'feed' || dashboard.sortKey === 'ts' ? TENANTS / 2 : TENANTS;
    const load = { ...usualLoad(stage, workloadOf(dashboard), SHORT), tenants: count, active: count };
    const least = await runs.run(`${name}: floor`, floor(dashboard), load);
    const ours = await runs.run(`${name}: Livehouse`, livehouse(dashboard), load);
    figures.push(
      ratio(`${name}: median delay, over the floor`, 'medianMs', ours, least),
      ratio(`${name}: rows read, over the floor`, 'rowsPerSecond', ours, least),
    );
  }
  return figures;
}

/** The web analytics recipe: a board of six panels for each of 1,000 sites, under the same inserts. */
export async function dashboard(stage: Stage): Promise<Figure[]> {
  using runs = record(stage);
  const load = usualLoad(stage, RECIPE, 2 * SHORT);
  const least = await runs.run('Floor: six queries', recipeFloor, load);
  const board = await runs.run('A board', recipe(), load);
  const lists = await runs.run(
    '… for users with 1 to 100 sites each',
    recipe({ sitesOf: (user) => 1 + (user % 100) }),
    load,
  );
  const views = await runs.run('Six views, timed by the first', recipe({ isBoard: false }), load);
  return [
    ratio('Median delay, over the floor', 'medianMs', board, least, 2.5),
    ratio('95th percentile, over the floor', 'p95Ms', board, least, 5),
    ratio('Rows read, over six views', 'rowsPerSecond', board, views, 1),
    ratio("ClickHouse's CPU, over six views", 'cores', board, views, 1),
    ratio('Lists of sites: rows read, over one site each', 'rowsPerSecond', lists, board),
    ratio("Lists of sites: ClickHouse's CPU, over one site each", 'cores', lists, board),
  ];
}
