import { randomUUID } from 'node:crypto';
import { createGateway, type Gateway, type GatewayOptions } from '../gateway.ts';
import type { Defer } from './lifetime.ts';
import { type Running, record } from './running.ts';

/** A gateway that `sql`, `notify` and the other commands find by themselves, from the same folder. */
export async function startLocalGateway(
  defer: Defer,
  options: GatewayOptions,
  { schema, embeddedUrl }: Running,
): Promise<Gateway> {
  const { adminToken = randomUUID(), clickhouseUrl = embeddedUrl } = options;
  const gateway = await createGateway({ ...options, schema, clickhouseUrl, adminToken });
  defer(() => gateway.close());
  record({ schema, embeddedUrl, gateway: { url: gateway.url, adminToken } });
  return gateway;
}
