import { setTimeout as sleep } from 'node:timers/promises';
import type { Checker } from './checker.ts';
import type { Crowd } from './crowd.ts';
import { MAX_QUERIES, type World } from './world.ts';

const RUNNING_QUERIES = "SELECT count() FROM system.processes WHERE startsWith(query, '/* livehouse: ')";

/** Repeats `step` until the function that it gives is called. A failure is thrown from there. */
export function repeat(pauseMs: number, step: () => unknown) {
  let isStopped = false;
  const done = (async () => {
    for (; !isStopped; await sleep(pauseMs)) await step();
  })();
  done.catch(() => {});
  return () => {
    isStopped = true;
    return done;
  };
}

/** Keeps the crowd connected, and checks what must hold at every moment: promises 5 and 6. */
export function observe({ clickhouse }: World, crowd: Crowd, checker: Checker, patienceMs: number) {
  const nothing = { behindMs: 0, silentMs: 0, queries: 0 };
  let worst = { ...nothing };

  function checkSubscribers() {
    crowd.turn();
    for (const { history, line } of crowd.subscribers) {
      const { missing, kind, isStale } = history;
      if (!line || !missing) continue;
      // Nothing is owed to a subscriber while it is not connected, or while its node is frozen.
      const behindMs =
        Date.now() - Math.max(checker.acknowledgedAtMs[missing - 1], line.sinceMs, line.node.runsSinceMs);
      worst.behindMs = Math.max(worst.behindMs, behindMs);
      // A feed has no way to say that it is stale. It must only converge.
      if (isStale || kind === 'events') continue;
      worst.silentMs = Math.max(worst.silentMs, behindMs);
      checker.require(
        5,
        behindMs < patienceMs,
        () => `a subscriber of ${kind} lacks write ${missing} and was not told`,
      );
    }
  }

  async function checkQueries() {
    const running = Number(await clickhouse.sql(RUNNING_QUERIES).catch(() => 0));
    worst.queries = Math.max(worst.queries, running);
    checker.require(6, running <= MAX_QUERIES, () => `${running} queries ran at once`);
  }

  const stops = [repeat(50, checkSubscribers), repeat(200, checkQueries)];
  return {
    /** The worst since the last call, in words. */
    report() {
      const { behindMs, silentMs, queries } = worst;
      worst = { ...nothing };
      return `behind by ${behindMs} ms at most, ${silentMs} ms without saying so, ${queries} queries at once`;
    },
    stop: () => Promise.all(stops.map((stop) => stop())),
  };
}
