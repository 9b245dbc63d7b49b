/** Registers a clean-up. They run in reverse order. */
export type Defer = (cleanUp: () => unknown) => void;

/** Under npm, one Ctrl-C arrives twice. */
const ECHO_MS = 1000;

/**
 * Runs `work` until it ends, fails or a signal arrives, then cleans up. A signal ends the process even while
 * `work` is still starting, and a later one ends it without waiting for the clean-up.
 */
export async function withCleanUp(
  work: (defer: Defer) => Promise<unknown>,
  signals = ['SIGINT', 'SIGTERM', 'SIGHUP'],
): Promise<void> {
  const cleanUps: (() => unknown)[] = [];
  let signalledAt: number | undefined;
  const signalled = new Promise<void>((resolve) => {
    for (const signal of signals) {
      process.on(signal, () => {
        signalledAt ??= performance.now();
        if (performance.now() - signalledAt > ECHO_MS) process.exit(1);
        resolve();
      });
    }
  });
  try {
    await Promise.race([signalled, work((cleanUp) => cleanUps.push(cleanUp))]);
  } finally {
    while (cleanUps.length > 0) await cleanUps.pop()?.();
  }
  if (signalledAt) process.exit();
}

/** What a server's `work` waits for. */
export const FOREVER = new Promise<never>(() => {});
