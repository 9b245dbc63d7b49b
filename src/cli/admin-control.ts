import { messageOf, OperatorError } from '../errors.ts';
import { formatDuration } from '../units.ts';

export interface Control {
  /** Gives how many gateways heard it. */
  announce(table: string): Promise<number>;
  /** These two give whether any view reads the table, or undefined if no gateway is running. */
  hold(table: string, forMs: number): Promise<boolean | undefined>;
  release(table: string): Promise<boolean | undefined>;
}

const TIMEOUT_MS = 10_000;

/** A gateway's admin routes. */
export function adminControl({ url, adminToken }: { url: string; adminToken: string }): Control {
  const { origin } = new URL(url);

  async function post(action: string, order: object): Promise<boolean> {
    const response = await fetch(`${origin}/admin/${action}`, {
      method: 'POST',
      headers: { Authorization: `Bearer ${adminToken}`, 'Content-Type': 'application/json' },
      body: JSON.stringify(order),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch((error) => {
      // Without a cause, the message could quote the token's header.
      const cause = error.cause ? messageOf(error.cause) : error.name;
      throw new OperatorError(`The gateway at ${origin} is not answering: ${cause}`);
    });
    const answer = await response.json().catch(() => undefined);
    if (response.ok && answer) return answer.isRead;
    const reasons: Record<number, string> = {
      401: 'The admin token is wrong.',
      404: 'Its admin routes are off. Start it with LIVEHOUSE_ADMIN_TOKEN.',
    };
    const reason = reasons[response.status] ?? answer?.errors?.[0]?.message ?? `HTTP ${response.status}`;
    throw new OperatorError(`The gateway at ${origin} refused: ${reason}`);
  }

  return {
    announce: (table) => post('notify', { table }).then(() => 1),
    hold: (table, forMs) => post('hold', { table, for: formatDuration(forMs) }),
    release: (table) => post('release', { table }),
  };
}
