import { setTimeout as sleep } from 'node:timers/promises';
import { format, median, table } from './report.ts';
import { type Contender, type Server, startServer } from './server.ts';
import { overRounds, type Stage, timed } from './stage.ts';
import { PANELS, REST_MS, Viewers, type Workload } from './viewers.ts';

const HEADINGS = {
  cpuMicros: 'CPU µs an update',
  bytes: 'Bytes an update',
  lastMs: 'Last subscriber, ms',
  healthMs: 'Slowest /health, ms',
  joinsPerSecond: 'New subscribers/s',
  joinMicros: 'CPU µs each',
  residentKb: 'Resident KB each',
  heapKb: 'Heap KB each',
};

export type Measured = Record<keyof typeof HEADINGS, number>;

const WAVES = 5;

/** Measures one workload on several servers, one after another, and prints them side by side. */
export async function compare<const Entries extends readonly (Contender & Partial<Workload>)[]>(
  stage: Stage,
  workload: Workload,
  entries: Entries,
): Promise<{ [At in keyof Entries]: Measured }> {
  const all: Measured[] = [];
  const rows = [[describe(workload), ...Object.values(HEADINGS)]];
  for (const entry of entries) {
    const measured = await measure(stage, entry, { ...workload, ...entry });
    all.push(measured);
    rows.push([entry.name, ...Object.keys(HEADINGS).map((key) => format(measured[key as keyof Measured]))]);
  }
  console.log(`\n${table(rows)}`);
  return all as { [At in keyof Entries]: Measured };
}

function describe({ subscribers, rows, selections, panels }: Workload): string {
  return `${format(subscribers)} × ${panels ? 'six panels, each a ' : ''}${rows === 'own' ? 'own row' : `${format(rows)}-row result`}${selections ? `, ${selections} selections` : ''}`;
}

async function measure(stage: Stage, contender: Contender, workload: Workload): Promise<Measured> {
  const { subscribers } = workload;
  await using server = await startServer(stage, contender);
  using viewers = await Viewers.of(stage, server, workload);

  await viewers.join(1);
  const empty = await server.ask('memory');
  const [joinRates, joinCosts]: [number[], number[]] = [[], []];
  await server.profiled(`${describe(workload)} joining`, async () => {
    for (let waves = WAVES; viewers.size < subscribers; waves--) {
      await sleep(REST_MS);
      const count = Math.ceil((subscribers - viewers.size) / waves);
      const before = await server.ask('cpuMicros');
      joinRates.push(await viewers.join(count));
      joinCosts.push(((await server.ask('cpuMicros')) - before) / count);
    }
  });
  const full = await server.ask('memory');
  const kbEach = (bytes: (usage: NodeJS.MemoryUsage) => number): number =>
    (bytes(full) - bytes(empty)) / 1024 / (subscribers - 1);

  const times: number[][] = [];
  const updates = subscribers * (workload.panels ? PANELS.length : 1);
  const bytesBefore = viewers.bytesRead;
  const cpuMicros = await server.profiled(describe(workload), () =>
    overRounds(stage, async () => {
      const round: number[] = [];
      const [before, end] = [await server.ask('cpuMicros'), performance.now() + stage.options.roundMs];
      while (performance.now() < end) round.push(await viewers.change());
      times.push(round);
      return ((await server.ask('cpuMicros')) - before) / round.length / updates;
    }),
  );
  await contender.inspect?.(server);
  return {
    cpuMicros,
    bytes: (viewers.bytesRead - bytesBefore) / times.flat().length / updates,
    lastMs: median(times.slice(1).flat()),
    healthMs: await slowestHealthMs(server, viewers),
    joinsPerSecond: median(joinRates),
    joinMicros: median(joinCosts),
    residentKb: kbEach(({ rss }) => rss),
    heapKb: kbEach(({ heapUsed, external }) => heapUsed + external),
  };
}

/** Asks for /health again and again during a fan-out. That costs the server CPU, so it has changes of its own. */
export async function slowestHealthMs({ url }: Server, viewers: Viewers): Promise<number> {
  const health = async (): Promise<number> =>
    (await timed(async () => (await fetch(`${url}/health`)).text()))[0];
  const slowestDuring: typeof timed = async (work) => {
    let working = true;
    let slowestMs = 0;
    const done = work().finally(() => {
      working = false;
    });
    for (; working; await sleep(5)) slowestMs = Math.max(slowestMs, await health());
    return [slowestMs, await done];
  };
  await health();
  return Math.max(await viewers.change(slowestDuring), await viewers.change(slowestDuring));
}
