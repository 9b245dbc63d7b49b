import { OperatorError } from '../errors.ts';
import { createGateway } from '../gateway.ts';
import type { SettingsInput } from '../settings.ts';
import { FOREVER, withCleanUp } from './lifetime.ts';

export function serve(input: SettingsInput): Promise<void> {
  if (!input.clickhouseUrl) {
    throw new OperatorError('Set CLICKHOUSE_URL (or --clickhouse-url). `livehouse dev` works without one.');
  }
  return withCleanUp(async (defer) => {
    const gateway = await createGateway(input);
    defer(() => gateway.close());
    console.error(`Livehouse is serving ${gateway.url}`);
    await FOREVER;
  });
}
