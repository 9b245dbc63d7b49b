import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { loadCatalog } from '../catalog/load-catalog.ts';
import { connect } from '../clickhouse/connect.ts';
import { OperatorError } from '../errors.ts';
import { createGateway, type Gateway, type GatewayOptions } from '../gateway.ts';
import { planCatalog } from '../plans/plan-catalog.ts';
import { readSettings } from '../settings.ts';
import { isLocal } from '../transport/origins.ts';
import { builtFile } from '../transport/pages.ts';
import { describePlans } from './describe-plans.ts';
import type { Defer } from './lifetime.ts';
import { type Running, record } from './running.ts';

/**
 * A gateway that `sql`, `notify` and the other commands find by themselves, from the same folder. It also tells
 * the playground of each view's plan and of each reload, and serves the client to pages that have no bundler.
 */
export async function startLocalGateway(
  defer: Defer,
  { pages, ...input }: GatewayOptions,
  { schema, embeddedUrl }: Running,
): Promise<Gateway> {
  const { adminToken = randomUUID(), clickhouseUrl = embeddedUrl as string } = input;
  let described: Promise<object> | undefined;

  async function describe(): Promise<object> {
    const database = connect(String(clickhouseUrl), readSettings(input));
    try {
      const plans = await describePlans(database, await planCatalog(database, loadCatalog(schema)));
      return { id: randomUUID(), plans: Object.fromEntries(plans) };
    } catch (error) {
      // A bad edit stays until the next reload, and `dev` has printed it. An outage may pass sooner.
      if (!(error instanceof OperatorError)) described = undefined;
      return { id: '', plans: {} };
    } finally {
      await database.close();
    }
  }

  /** Plans name tables and columns, so they are for this machine alone. They are worked out only when asked for. */
  async function plansFor(request: IncomingMessage): Promise<object | undefined> {
    if (!isLocal(request)) return undefined;
    described ??= describe();
    return described;
  }

  const ownPages = { '/livehouse.js': builtFile('livehouse.js'), '/plans.json': plansFor };
  const gateway = await createGateway({
    ...input,
    pages: { ...ownPages, ...pages },
    schema,
    clickhouseUrl,
    adminToken,
  });
  defer(() => gateway.close());
  record({ schema, embeddedUrl, gateway: { url: gateway.url, adminToken } });
  return {
    ...gateway,
    async reload(): Promise<void> {
      await gateway.reload();
      described = undefined;
    },
  };
}
