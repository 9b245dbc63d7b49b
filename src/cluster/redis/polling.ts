import type { WatcherOutlet } from '../../changes/watcher.ts';
import type { LocalNode } from '../peers.ts';
import type { RedisConnection } from './connection.ts';
import type { Membership } from './membership.ts';
import type { PollMessage } from './messages.ts';
import type { Rpc } from './rpc.ts';

/** How long a stalled node or Redis may delay a change, before this node does the work itself. */
const WAIT_MS = 1000;

export interface PollingParts {
  readonly node: LocalNode;
  readonly connection: RedisConnection;
  readonly rpc: Rpc;
  readonly membership: Membership;
  scope(): string;
}

export interface Polling extends Omit<WatcherOutlet, 'everythingChanged'> {
  handle(message: PollMessage, from: string): Promise<boolean>;
}

/** Lets one node ask ClickHouse what has changed, for all. */
export function createPolling({ node, connection, rpc, membership, scope }: PollingParts): Polling {
  let poller: string = connection.id;

  return {
    async polled(snapshot) {
      // Whoever answers first, this node has had its own message by then.
      const answers = await rpc.askAll({ type: 'polled', scope: scope(), snapshot }, WAIT_MS, 1);
      if (answers.length === 0 || answers.includes(null)) node.watcher?.compare(snapshot, true);
    },
    async askPoller(tables) {
      if (!connection.isUp || !membership.alive.includes(poller)) return false;
      const answer = await rpc.ask(
        poller,
        { type: 'list', scope: scope(), tables },
        AbortSignal.timeout(WAIT_MS),
      );
      return answer === true;
    },
    want(shapes) {
      if (membership.alive.length > 0) void rpc.tell({ type: 'want', scope: scope(), shapes });
    },
    async handle(message, from) {
      const { watcher, followers } = node;
      if (!watcher || message.scope !== scope()) return false;
      if (message.type === 'polled') {
        if (message.snapshot.layout !== undefined) poller = from;
        watcher.compare(message.snapshot, from === connection.id);
      }
      if (message.type === 'want' && from !== connection.id) watcher.demand.heard(from, message.shapes);
      if (message.type !== 'list') return true;
      // Two nodes that took each other for the poller would otherwise wait for each other.
      if (poller !== connection.id || !message.tables.every((table) => followers.storedReadOf(table)))
        return false;
      return watcher.listFor(message.tables);
    },
  };
}
