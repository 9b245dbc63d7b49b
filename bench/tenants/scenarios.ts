import { type Figure, format, table } from '../report.ts';
import type { Stage } from '../stage.ts';
import { type Contender, floor, livehouse, polling } from './contenders.ts';
import { USUAL, VARIANTS } from './dashboards.ts';
import { type Load, type Measured, run } from './run.ts';

const TENANTS = 1000;
const WATCH_INTERVAL_MS = 1000;
/** The runs that vary one thing take this share of the main ones' time. */
const SHORT = 1 / 6;

function usualLoad({ options }: Stage, isBatched: boolean, share = 1): Load {
  const seconds = Math.ceil(options.tenantSeconds * share);
  return {
    dashboard: USUAL,
    isBatched,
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

const nameOf = (isBatched: boolean): string => (isBatched ? 'batchBy' : 'plain SQL');

/** Three panels for each of 1,000 tenants, of whom two get rows four times a second. */
export async function tenants(stage: Stage): Promise<Figure[]> {
  using runs = record(stage);
  const polled = await runs.run('Batched polling', polling, usualLoad(stage, true, SHORT));
  const figures: Figure[] = [];
  for (const isBatched of [false, true]) {
    const [name, load] = [nameOf(isBatched), usualLoad(stage, isBatched)];
    const least = await runs.run(`Floor, ${name}`, floor, load);
    const ours = await runs.run(`Livehouse, ${name}`, livehouse(true), load);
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
  for (const isBatched of [false, true]) {
    const [name, load] = [nameOf(isBatched), usualLoad(stage, isBatched, SHORT)];
    const least = await runs.run(`Floor, ${name}`, floor, load);
    const usual = await runs.run(`Livehouse, ${name}`, livehouse(true), load);
    const silent = await runs.run('… with no announcements', livehouse(false), load);
    const idle = await runs.run('… with 5,000 tenants', livehouse(true), { ...load, tenants: 5 * TENANTS });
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
    const load = { ...usualLoad(stage, true, SHORT), tenantsInInsert, insertsPerSecond: 1 };
    const name = `batchBy, ${format(tenantsInInsert)} tenants in each insert`;
    const least = await runs.run(`Floor, ${name}`, floor, load);
    const ours = await runs.run(`Livehouse, ${name}`, livehouse(true), load);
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
    const load = { ...usualLoad(stage, false, SHORT), dashboard, tenants: count, active: count };
    const least = await runs.run(`${name}: floor`, floor, load);
    const ours = await runs.run(`${name}: Livehouse`, livehouse(true), load);
    figures.push(
      ratio(`${name}: median delay, over the floor`, 'medianMs', ours, least),
      ratio(`${name}: rows read, over the floor`, 'rowsPerSecond', ours, least),
    );
  }
  return figures;
}
