import { readFile } from 'node:fs/promises';
import type { TestClickHouse } from '../../test/support/clickhouse.ts';
import { diceFrom } from '../../test/support/dice.ts';
import { sleepUntil, until } from '../../test/support/wait.ts';
import { median } from '../report.ts';
import type { Stage } from '../stage.ts';

const WARM_UP_SECONDS = 3;
const TICKS_PER_SECOND = 100;

/** The tables that a run writes to, and the panels that must show each insert. */
export interface Workload {
  readonly panels: readonly string[];
  reset(clickhouse: TestClickHouse, tenants: number): Promise<void>;
  insertOf(tenants: readonly number[], seq: number): string;
}

export interface Audience {
  readonly tenants: number;
  /** A tenant's panel now includes the inserts up to this number. */
  shown(panel: string, tenant: number, seq: number): void;
}

/** Something that keeps every tenant's panels up to date. */
export interface Updater extends AsyncDisposable {
  inserted(tenants: readonly number[], seq: number): void;
}

export type Contender = (stage: Stage, audience: Audience) => Promise<Updater>;

export interface Load {
  readonly workload: Workload;
  readonly tenants: number;
  /** How many of the tenants ever get rows. */
  readonly active: number;
  readonly tenantsInInsert: number;
  readonly insertsPerSecond: number;
  readonly seconds: number;
}

export interface Measured {
  readonly medianMs: number;
  readonly p95Ms: number;
  readonly rowsPerSecond: number;
  /** ClickHouse's, with the inserts and their merges. */
  readonly cores: number;
}

async function readCounters({
  clickhouse,
}: Stage): Promise<[rows: number, cpuSeconds: number, seconds: number]> {
  const rows = await clickhouse.sql("SELECT value FROM system.events WHERE event = 'SelectedRows'");
  const [user, system] =
    (await readFile(`/proc/${clickhouse.pid()}/stat`, 'utf8')).split(') ')[1]?.split(' ').slice(11) ?? [];
  return [Number(rows), (Number(user) + Number(system)) / TICKS_PER_SECOND, performance.now() / 1000];
}

/** Inserts at a steady pace, and times each panel of each tenant that got rows. One that never shows them is an error. */
export async function run(stage: Stage, contender: Contender, load: Load): Promise<Measured> {
  const { workload, tenants, active, tenantsInInsert, insertsPerSecond, seconds } = load;
  await workload.reset(stage.clickhouse, tenants);
  const awaited = new Map<string, { seq: number; sinceMs: number }[]>();
  const highest = new Map<string, number>();
  let delays: number[] = [];

  function shown(panel: string, tenant: number, seq: number): void {
    const key = `${panel} ${tenant}`;
    highest.set(key, Math.max(seq, highest.get(key) ?? 0));
    const waiting = awaited.get(key) ?? [];
    while (waiting[0] && waiting[0].seq <= seq)
      delays.push(performance.now() - (waiting.shift()?.sinceMs ?? 0));
    if (waiting.length === 0) awaited.delete(key);
  }

  await using updater = await contender(stage, { tenants, shown });
  const dice = await diceFrom(1);
  let seq = 0;
  async function insertFor(forSeconds: number): Promise<void> {
    const startMs = performance.now();
    for (let count = 0; count < forSeconds * insertsPerSecond; count++) {
      // Each falls anywhere in the first half of its interval, so that inserts are not in step with any poll.
      await sleepUntil(startMs + ((count + dice.below(500) / 1000) * 1000) / insertsPerSecond);
      const first = dice.below(active);
      const step = Math.floor(active / tenantsInInsert);
      const some = Array.from({ length: tenantsInInsert }, (_, at) => (first + at * step) % active);
      await stage.clickhouse.sql(workload.insertOf(some, ++seq));
      const sinceMs = performance.now();
      updater.inserted(some, seq);
      for (const tenant of some) {
        for (const panel of workload.panels) {
          const key = `${panel} ${tenant}`;
          awaited.set(key, [...(awaited.get(key) ?? []), { seq, sinceMs }]);
          shown(panel, tenant, highest.get(key) ?? 0);
        }
      }
    }
    await sleepUntil(startMs + forSeconds * 1000);
    await until(() => awaited.size === 0, 120_000);
  }

  await insertFor(WARM_UP_SECONDS);
  delays = [];
  const before = await readCounters(stage);
  await insertFor(seconds);
  const [rows, cpuSeconds, elapsed] = (await readCounters(stage)).map(
    (value, at) => value - (before[at] as number),
  ) as [number, number, number];
  delays.sort((a, b) => a - b);
  return {
    medianMs: median(delays),
    p95Ms: delays[Math.floor(delays.length * 0.95)] as number,
    rowsPerSecond: rows / elapsed,
    cores: cpuSeconds / elapsed,
  };
}
