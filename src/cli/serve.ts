import cluster from 'node:cluster';
import { on } from 'node:events';
import { availableParallelism } from 'node:os';
import { type Logger, pino } from 'pino';
import { OperatorError } from '../errors.ts';
import { readSettings, type SettingsInput } from '../settings.ts';
import { explain } from './explain.ts';
import { type Defer, FOREVER, withCleanUp } from './lifetime.ts';
import { startWorkers } from './workers/parent.ts';
import { joinWorkers } from './workers/worker.ts';

const MAX_WORKERS = 256;

/** One gateway, or the workers. */
interface Serving {
  readonly url: string;
  readonly failed?: Promise<unknown>;
  reload(): unknown;
}

export async function serve({ workers, ...input }: SettingsInput & { workers?: string }): Promise<void> {
  if (!input.clickhouseUrl) {
    throw new OperatorError('Set CLICKHOUSE_URL (or --clickhouse-url). `livehouse dev` works without one.');
  }
  const count = workerCountIn(workers?.trim().toLowerCase() || '1');
  if (count && !input.redisUrl) {
    throw new OperatorError(
      '--workers needs REDIS_URL (or --redis-url), as workers share their queries through it.',
    );
  }
  const place = count && cluster.isWorker ? joinWorkers() : undefined;
  // Listened for from the start, so that an early SIGHUP waits its turn and does not end the process.
  const hangUps = on(process, 'SIGHUP');

  async function reloadOnHangUps({ reload }: Serving): Promise<void> {
    for await (const _ of hangUps) await reload();
  }

  async function startGateway(log: Logger, defer: Defer): Promise<Serving> {
    const { createGateway } = await import('../gateway.ts');
    const gateway = await createGateway({ ...input, logger: log }, place);
    defer(() => gateway.close());
    return {
      url: gateway.url,
      reload: () =>
        gateway.reload().then(
          () => log.info('reloaded'),
          (error) => log.error({ cause: explain(error) }, 'the reload failed, so the old schema stays'),
        ),
    };
  }

  await withCleanUp(
    async (defer) => {
      const log = pino({ level: readSettings(input).logLevel });
      // The channel to the parent would keep a worker that has failed alive.
      if (place) defer(() => process.channel?.unref());
      const serving = await (count && !place ? startWorkers(count, log, defer) : startGateway(log, defer));
      if (place) place.started(serving.url);
      else console.error(`Livehouse is serving ${serving.url}`);
      await Promise.race([reloadOnHangUps(serving), serving.failed ?? FOREVER]);
    },
    ['SIGINT', 'SIGTERM'],
  );
}

/** Undefined if this process is to serve by itself. */
function workerCountIn(text: string): number | undefined {
  if (text === 'auto') return availableParallelism();
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_WORKERS) return text === '1' ? undefined : Number(text);
  throw new OperatorError(
    `LIVEHOUSE_WORKERS (--workers): expected a number from 1 to ${MAX_WORKERS}, or auto`,
  );
}
