import { setTimeout as sleep } from 'node:timers/promises';
import { signToken } from '../support/gateway.ts';
import { until } from '../support/wait.ts';
import { Checker } from './checker.ts';
import { createCrowd } from './crowd.ts';
import { TENANTS, TRUTH } from './ledger.ts';
import { FAULTS, faultNames } from './nemesis.ts';
import { observe, repeat } from './observer.ts';
import { THROTTLE_MS, VIEWS } from './schema.ts';
import { startWorld, type World } from './world.ts';
import { createWriter } from './writer.ts';

export interface SoakOptions {
  seed: number;
  nodes: number;
  subscribers: number;
  /** Of writing. The first fifth is calm, to count queries and to warm up. */
  durationMs: number;
  /** How long a result may lack a write without saying that it is stale, and how long convergence may take. */
  patienceMs: number;
  /** Switches the watcher and the clock off, so that an unannounced write breaks promise 1. */
  sabotage: boolean;
  say(line: string): void;
}

const WRITE_PAUSE_MS = 30;
const CHURN_MS = 200;
const IDLE_MS = 30_000;
/** How long Redis keeps the name of a batch's owner. */
const CLAIM_MS = 65_000;

/** Runs writes, subscribers and faults against real nodes. Gives the violations of the nine promises. */
export async function soak(options: SoakOptions) {
  const world = options.sabotage
    ? await startWorld(options.nodes, '24d', { watchInterval: 'off' })
    : await startWorld(options.nodes, undefined, {});
  const checker = new Checker();
  try {
    await run(world, checker, options);
    if (checker.violations.length === 0) {
      const isEmpty = await happens(
        async () => (await world.redis.client.dbsize()) === 0,
        CLAIM_MS + IDLE_MS,
      );
      checker.require(7, isEmpty, () => 'keys are left in Redis');
    }
  } finally {
    await world.stop();
  }
  options.say(`${checker.acknowledged} writes, ${checker.messages} messages checked`);
  return checker.violations;
}

async function run(
  world: World,
  checker: Checker,
  { seed, subscribers, durationMs, patienceMs, say }: SoakOptions,
) {
  const { nodes, clickhouse } = world;
  const claims = Array.from({ length: TENANTS }, (_, tenant) => ({ sub: `tenant ${tenant}`, tenant }));
  const tokens = await Promise.all(claims.map((each) => signToken(each, durationMs / 1000 + 3600)));
  const writer = createWriter(world, checker, tokens, randomFrom(seed + 1));
  const total = async (series: string) =>
    (await Promise.all(nodes.map((node) => node.metric(series)))).reduce((a, b) => a + b);

  const readUsage = () => Promise.all(nodes.map((node) => node.usage()));
  const fresh = await readUsage();

  /** Everyone subscribes while `work` runs, must then converge, and leaves. */
  async function session(work: (report: () => string) => Promise<void>) {
    const crowd = createCrowd(subscribers, nodes, checker, tokens, randomFrom(seed + 2));
    const histories = crowd.subscribers.map(({ history }) => history);
    const observer = observe(world, crowd, checker, patienceMs);
    try {
      await until(() => histories.every(({ isAnswered }) => isAnswered), 120_000);
      observer.report();
      const stops = [repeat(WRITE_PAUSE_MS, writer.write), repeat(CHURN_MS, crowd.churn)];
      await work(observer.report).finally(() => Promise.all(stops.map((stop) => stop())));
      await writer.writeUnannounced();
      const behind = () => histories.filter((each) => each.missing || each.isStale || !each.isAnswered);
      await happens(() => behind().length === 0, patienceMs);
      checker.require(
        1,
        behind().length === 0,
        () => `${behind().length} subscribers never caught up, the first of them on ${behind()[0].kind}`,
      );
    } finally {
      await observer.stop();
      crowd.leave();
    }
  }

  /** Waits until the nodes are as they were before anyone came. Gives their heaps. */
  async function idle() {
    const isSilent = await happens(async () => {
      const before = await total('livehouse_queries_total');
      await sleep(1000);
      return (
        before === (await total('livehouse_queries_total')) && (await total('livehouse_instances')) === 0
      );
    }, IDLE_MS);
    checker.require(3, isSilent, () => 'the nodes keep working with nobody watching');
    let usage = fresh;
    const isLevel = await happens(async () => {
      usage = await readUsage();
      return usage.every(
        ({ sockets, timers }, index) => sockets <= fresh[index].sockets && timers <= fresh[index].timers,
      );
    }, IDLE_MS);
    checker.require(
      7,
      isLevel,
      () => `sockets or timers are left: ${inWords(usage)}, after ${inWords(fresh)}`,
    );
    say(`idle: ${inWords(usage)}`);
    return usage.map(({ heapBytes }) => heapBytes);
  }

  async function calm(report: () => string) {
    const counts = () =>
      Promise.all(
        [...VIEWS, 'watcher', 'own'].map((view) => total(`livehouse_queries_total{view="${view}"}`)),
      );
    const startMs = Date.now();
    const [before, writtenBefore] = [await counts(), checker.acknowledged];
    await sleep(durationMs / 5);
    const made = (await counts()).map((count, index) => count - before[index]);
    const most = 1.2 * ((Date.now() - startMs) / THROTTLE_MS + 2);
    VIEWS.forEach((view, index) => {
      checker.require(
        4,
        made[index] <= most,
        () => `${view} took ${made[index]} queries, against ${most} allowed`,
      );
    });
    // Each write is one tenant's. A subscriber who moves to another node may start an instance there.
    const mostOwn =
      1.2 * (checker.acknowledged - writtenBefore) + (Date.now() - startMs) / CHURN_MS + TENANTS;
    checker.require(
      4,
      made.at(-1) <= mostOwn,
      () => `own took ${made.at(-1)} queries, against ${mostOwn} allowed`,
    );
    say(
      `calm: ${checker.acknowledged - writtenBefore} writes; queries of ${VIEWS.join(', ')}, the watcher and own: ${made.join(', ')}; ${report()}`,
    );
  }

  async function storm(report: () => string) {
    const below = randomFrom(seed);
    const endMs = Date.now() + 0.8 * durationMs;
    const longestMs = Math.min(12_000, durationMs / 8);
    for (const name of faultNames(below)) {
      if (Date.now() >= endMs) return;
      // The first node is never killed, so that its heap shows what the whole run has left behind.
      const spared = name === 'kill a node' && nodes.length > 1 ? 1 : 0;
      const [harm, mend] = FAULTS[name](world, nodes[spared + below(nodes.length - spared)]);
      const lengthMs = below(longestMs);
      await harm();
      await sleep(lengthMs);
      await mend();
      await sleep(longestMs / 2);
      say(`${name} for ${lengthMs} ms: ${report()}`);
    }
  }

  say(`start: ${inWords(fresh)}`);
  await writer.seed();
  await session(calm);
  if (checker.violations.length > 0) return;
  const warmHeaps = await idle();
  await session(storm);
  // Code that only faults exercise is compiled on the way.
  const hasGrown = (await idle()).some((heapBytes, index) => heapBytes > 1.15 * warmHeaps[index]);
  checker.require(7, !hasGrown, () => 'a heap is larger than after the calm part');

  const stored = await clickhouse.sql('SELECT count(), max(id), sum(amount) FROM events');
  const owed = Object.values(TRUTH.totals(checker.acknowledged)).join('\t');
  checker.require(
    9,
    stored === owed,
    () => `the table holds ${stored}, but the acknowledged writes make ${owed}`,
  );
}

function inWords(usage) {
  return usage
    .map(
      ({ heapBytes, sockets, timers }) =>
        `${(heapBytes / 2 ** 20).toFixed(1)} MB, ${sockets} sockets, ${timers} timers`,
    )
    .join('; ');
}

function happens(condition: () => unknown, timeoutMs: number) {
  return until(condition, timeoutMs).then(Boolean, () => false);
}

/** Whole numbers below a limit, the same for the same seed. */
function randomFrom(seed: number) {
  let state = seed;
  return (limit: number) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
}
