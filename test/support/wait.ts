import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Waits until `condition` gives something truthy, and gives it back. A throw counts as "not yet".
 * Rejects when time runs out, with the last throw as its cause.
 */
export async function until<T>(
  condition: () => T | Promise<T>,
  timeoutMs = 30_000,
): Promise<Exclude<T, false | null | undefined>> {
  const expired = new Error(`Waited ${timeoutMs} ms in vain for: ${condition}`);
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = 5; performance.now() < deadline; pauseMs = Math.min(pauseMs + 5, 50)) {
    try {
      const value = await condition();
      if (value) return value as Exclude<T, false | null | undefined>;
    } catch (error) {
      expired.cause = error;
    }
    await sleep(pauseMs);
  }
  throw expired;
}

/** A loopback port on which nothing listens. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Keeps a pace. The time is by `performance.now()`. */
export function sleepUntil(atMs: number) {
  return sleep(Math.max(0, atMs - performance.now()));
}
