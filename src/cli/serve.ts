import { on } from 'node:events';
import { pino } from 'pino';
import { OperatorError } from '../errors.ts';
import { createGateway } from '../gateway.ts';
import { readSettings, type SettingsInput } from '../settings.ts';
import { explain } from './explain.ts';
import { withCleanUp } from './lifetime.ts';

export function serve(input: SettingsInput): Promise<void> {
  if (!input.clickhouseUrl) {
    throw new OperatorError('Set CLICKHOUSE_URL (or --clickhouse-url). `livehouse dev` works without one.');
  }
  // Listened for from the start, so that an early SIGHUP waits its turn and does not end the process.
  const hangUps = on(process, 'SIGHUP');
  return withCleanUp(
    async (defer) => {
      const log = pino({ level: readSettings(input).logLevel });
      const gateway = await createGateway({ ...input, logger: log });
      defer(() => gateway.close());
      console.error(`Livehouse is serving ${gateway.url}`);
      for await (const _ of hangUps) {
        await gateway.reload().then(
          () => log.info('reloaded'),
          (error) => log.error({ cause: explain(error) }, 'the reload failed, so the old schema stays'),
        );
      }
    },
    ['SIGINT', 'SIGTERM'],
  );
}
