import type { SharedCap } from '../../guard/shared-cap.ts';
import { BEAT_MS, PATIENCE_BEATS, type RedisConnection } from './connection.ts';
import type { Membership } from './membership.ts';

/**
 * One key holds every node's tickets, oldest first. A node states all of its own each time, so the list
 * mends itself after a flush, and a dead node's tickets lapse. Gives the ids of the caller's granted tickets.
 */
const RECONCILE = `
  local node, limit, lifeMs, channel = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
  local time = redis.call('TIME')
  local nowMs = time[1] * 1000 + math.floor(time[2] / 1000)
  local stated, unlisted, tickets, used, granted = cjson.decode(ARGV[5]), {}, {}, 0, {}
  for _, ticket in ipairs(stated) do
    ticket.node, ticket.untilMs, unlisted[ticket.id] = node, nowMs + lifeMs, ticket
  end
  for _, ticket in ipairs(cjson.decode(redis.call('GET', KEYS[1]) or '[]')) do
    local own = ticket.node == node and unlisted[ticket.id]
    if own then
      own.isGranted, unlisted[own.id] = own.isGranted or ticket.isGranted, nil
      table.insert(tickets, own)
    elseif ticket.node ~= node and ticket.untilMs > nowMs then
      table.insert(tickets, ticket)
    end
  end
  for _, ticket in ipairs(stated) do
    if unlisted[ticket.id] then table.insert(tickets, ticket) end
  end
  for _, ticket in ipairs(tickets) do
    if ticket.isGranted then used = used + 1 end
  end
  for _, ticket in ipairs(tickets) do
    if not ticket.isGranted and limit - used > math.min(ticket.spare, limit - 1) then
      ticket.isGranted, used = true, used + 1
      if ticket.node ~= node then redis.call('PUBLISH', channel, ticket.node) end
    end
    if ticket.isGranted and ticket.node == node then table.insert(granted, ticket.id) end
  end
  if #tickets > 0 then redis.call('SET', KEYS[1], cjson.encode(tickets), 'PX', lifeMs) else redis.call('DEL', KEYS[1]) end
  return granted`;

interface Ticket {
  readonly id: number;
  readonly lane: string;
  spare: number;
  isGranted: boolean;
  grant(): void;
}

/** The cap across all nodes. A node that is alone, or cannot use Redis, keeps to its share without asking. */
export class RedisCap implements SharedCap {
  readonly #tickets = new Set<Ticket>();
  #issued = 0;
  #round: Promise<void> = Promise.resolve();
  #isRoundQueued = false;

  constructor(
    private readonly connection: RedisConnection,
    private readonly membership: Membership,
    private readonly maxQueries: number,
    private readonly onError: (error: unknown) => void,
  ) {
    connection.on(
      'message',
      (channel, node) => channel === 'slots' && node === connection.id && this.reconcile(),
    );
    connection.on('beat', () => this.#tickets.size > 0 && this.reconcile());
    connection.on('down', () => this.reconcile());
  }

  acquire(signal: AbortSignal, lane: string, spare: number): Promise<() => void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const release = (): void => {
        this.#tickets.delete(ticket);
        void this.reconcile();
      };
      const abandon = (): void => {
        release();
        reject(signal.reason);
      };
      const ticket: Ticket = {
        id: ++this.#issued,
        lane,
        spare,
        isGranted: false,
        grant() {
          ticket.isGranted = true;
          signal.removeEventListener('abort', abandon);
          resolve(release);
        },
      };
      signal.addEventListener('abort', abandon);
      this.#tickets.add(ticket);
      void this.reconcile();
    });
  }

  /** Grants what can be granted. Resolves once the other nodes can see this one's tickets. */
  reconcile(): Promise<void> {
    if (this.#isRoundQueued) return this.#round;
    this.#isRoundQueued = true;
    this.#round = this.#round.then(async () => {
      this.#isRoundQueued = false;
      this.#promoteOldest();
      const nodes = this.membership.known + 1;
      const share = Math.max(1, Math.floor(this.maxQueries / nodes));
      const alive = this.membership.alive.length;
      const limit = Math.max(1, this.maxQueries - share * (this.membership.known - alive));
      if (!this.connection.isUp) return this.#grantUpTo(share);
      if (alive === 0) return this.#grantUpTo(limit);
      await this.#askRedis(limit).catch((error) => {
        this.onError(error);
        this.#grantUpTo(share);
      });
    });
    return this.#round;
  }

  /** The tickets that were ahead of a lane's oldest one have gone, so it need no longer leave room for other lanes. */
  #promoteOldest(): void {
    const lanes = new Set<string>();
    for (const ticket of this.#tickets) {
      if (!lanes.has(ticket.lane)) ticket.spare = 0;
      lanes.add(ticket.lane);
    }
  }

  async #askRedis(limit: number): Promise<void> {
    const { connection } = this;
    const args = [
      connection.id,
      limit,
      PATIENCE_BEATS * BEAT_MS,
      connection.key('slots'),
      JSON.stringify([...this.#tickets], ['id', 'spare', 'isGranted']),
    ];
    const granted = new Set(
      (await connection.redis.eval(RECONCILE, 1, connection.key('tickets'), ...args)) as number[],
    );
    for (const ticket of this.#tickets) if (granted.has(ticket.id)) ticket.grant();
  }

  #grantUpTo(limit: number): void {
    let free = limit - [...this.#tickets].filter(({ isGranted }) => isGranted).length;
    for (const ticket of this.#tickets) {
      if (ticket.isGranted || free <= Math.min(ticket.spare, limit - 1)) continue;
      ticket.grant();
      free--;
    }
  }
}
