import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { createGateway, type Gateway, type GatewayOptions } from '../gateway.ts';
import type { Defer } from './lifetime.ts';
import { record } from './running.ts';

type Options = GatewayOptions & { schema: string; clickhouseUrl: string };

/** A gateway that `sql`, `notify` and the other commands find by themselves, from the same folder. */
export async function startLocalGateway(defer: Defer, options: Options): Promise<Gateway> {
  const { schema, clickhouseUrl, adminToken = randomUUID() } = options;
  const gateway = await createGateway({ ...options, adminToken });
  defer(() => gateway.close());
  record({ schema: resolve(schema), clickhouseUrl, gateway: { url: gateway.url, adminToken } });
  return gateway;
}
