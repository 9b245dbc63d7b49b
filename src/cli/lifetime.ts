/** Registers a clean-up. They run in reverse order. */
export type Defer = (cleanUp: () => unknown) => void;

/**
 * Runs `work` until it ends, fails or a signal arrives, then cleans up. A signal ends the process even while
 * `work` is still starting. Repeats are ignored, because under npm one Ctrl-C arrives twice.
 */
export async function withCleanUp(work: (defer: Defer) => Promise<unknown>): Promise<void> {
  const cleanUps: (() => unknown)[] = [];
  let isSignalled = false;
  const signalled = new Promise<void>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      process.on(signal, () => {
        isSignalled = true;
        resolve();
      });
    }
  });
  try {
    await Promise.race([signalled, work((cleanUp) => cleanUps.push(cleanUp))]);
  } finally {
    while (cleanUps.length > 0) await cleanUps.pop()?.();
  }
  if (isSignalled) process.exit();
}

/** What a server's `work` waits for. */
export const FOREVER = new Promise<never>(() => {});
