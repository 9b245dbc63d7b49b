import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { QueryError } from '../clickhouse/database.ts';
import { OperatorError } from '../errors.ts';

const RETRY_MS = 1000;

/** Repeats `start` for as long as ClickHouse is down. Any other failure of a query is the operator's to mend. */
export async function waitForClickHouse(
  start: () => Promise<void>,
  log: Logger,
  signal?: AbortSignal,
): Promise<void> {
  for (let attempt = 0; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof QueryError)) throw error;
      if (error.fault !== 'server') throw new OperatorError(error.detail, { cause: error });
      if (attempt % 10 === 0) log.warn({ cause: error.detail }, 'waiting for ClickHouse');
      await sleep(RETRY_MS, undefined, { signal });
    }
  }
}
