import { messageOf, OperatorError } from '../errors.ts';
import { readSettings, type SettingsInput } from '../settings.ts';
import type { Status } from '../transport/admin.ts';
import { formatDuration } from '../units.ts';
import { findRunning } from './running.ts';

export interface Control {
  /** Gives how many gateways heard it. */
  announce(table: string): Promise<number>;
  /** These two give whether any view reads the table, or undefined if no gateway is running. */
  hold(table: string, forMs: number): Promise<boolean | undefined>;
  release(table: string): Promise<boolean | undefined>;
}

const TIMEOUT_MS = 10_000;

/** The admin routes of the gateway that the settings name, or else of the one that runs in this folder. */
export function findAdmin(input: SettingsInput, mend: string): Control & { status(): Promise<Status> } {
  const { host, port, adminToken: given } = readSettings(input);
  const url = `http://${host.includes(':') ? `[${host}]` : host}:${port}`;
  const gateway = given ? { url, adminToken: given } : findRunning(input.port)?.gateway;
  if (!gateway) throw new OperatorError(`No gateway: ${mend}, or run \`livehouse dev\` here.`);
  const { adminToken } = gateway;
  const { origin } = new URL(gateway.url);

  async function ask<Answer>(action: string, order?: object): Promise<Answer> {
    const response = await fetch(`${origin}/admin/${action}`, {
      method: order ? 'POST' : 'GET',
      headers: { Authorization: `Bearer ${adminToken}`, 'Content-Type': 'application/json' },
      body: JSON.stringify(order),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch((error) => {
      // Without a cause, the message could quote the token's header.
      const cause = error.cause ? messageOf(error.cause) : error.name;
      throw new OperatorError(`The gateway at ${origin} is not answering: ${cause}`);
    });
    const answer = await response.json().catch(() => undefined);
    if (response.ok && answer) return answer;
    const reasons: Record<number, string> = {
      401: 'The admin token is wrong.',
      404: 'Its admin routes are off. Start it with LIVEHOUSE_ADMIN_TOKEN.',
    };
    const reason = reasons[response.status] ?? answer?.errors?.[0]?.message ?? `HTTP ${response.status}`;
    throw new OperatorError(`The gateway at ${origin} refused: ${reason}`);
  }

  const post = async (action: string, order: object): Promise<boolean> =>
    (await ask<{ isRead: boolean }>(action, order)).isRead;
  return {
    status: () => ask('status'),
    announce: (table) => post('notify', { table }).then(() => 1),
    hold: (table, forMs) => post('hold', { table, for: formatDuration(forMs) }),
    release: (table) => post('release', { table }),
  };
}
