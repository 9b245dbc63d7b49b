import { multipartClient, sseClient, wsClient } from '../support/clients.ts';
import { type Checker, History, type Kind } from './checker.ts';
import { TENANTS } from './ledger.ts';
import type { SoakNode } from './world.ts';

const SUMS = 'count last sum';
const DOCUMENTS: Record<Kind, string> = {
  totals: `subscription { value: totals { ${SUMS} } }`,
  mine: `subscription { value: mine { ${SUMS} } }`,
  own: `subscription { value: own { ${SUMS} } }`,
  regions: `subscription { value: regionsUpdates {
    version baseVersion stale upserts { region ${SUMS} } deletes { region } order { region } } }`,
  events: `subscription ($last: Int, $after: String) {
    value: eventsUpdates(last: $last, after: $after) { cursor data { id amount } } }`,
};
const KINDS = Object.keys(DOCUMENTS) as Kind[];
const CLIENTS = [wsClient, wsClient, wsClient, sseClient, multipartClient];
const CONNECTS_PER_TURN = 50;

export type Crowd = ReturnType<typeof createCrowd>;

/** Subscribers on stock clients. One whose connection ends moves to any running node, as behind a load balancer. */
export function createCrowd(size: number, nodes: SoakNode[], checker: Checker, tokens: string[], below) {
  const subscribers = Array.from({ length: size }, (_, index) => {
    const kind = KINDS[index % KINDS.length];
    const history = new History(checker, kind, below(TENANTS));
    return { history, connect: CLIENTS[below(CLIENTS.length)], line: undefined };
  });

  function connect(subscriber) {
    const running = nodes.filter(({ runsSinceMs }) => runsSinceMs <= Date.now());
    if (running.length === 0) return;
    const node = running[below(running.length)];
    const { kind, tenant, cursor } = subscriber.history;
    // A connection kept for reuse would look like one that the node has leaked.
    const client = subscriber.connect(node.url, { token: tokens[tenant], headers: { connection: 'close' } });
    const variables = kind === 'events' ? (cursor ? { after: cursor } : { last: 1 }) : undefined;
    subscriber.history.reconnected();
    subscriber.line = {
      node,
      client,
      sinceMs: Date.now(),
      operation: client.subscribe(DOCUMENTS[kind], variables),
    };
  }

  function hangUp(subscriber) {
    subscriber.line?.operation.stop();
    void subscriber.line?.client.close();
    subscriber.line = undefined;
  }

  return {
    subscribers,
    /** Checks what has arrived, and connects those who are not connected. */
    turn() {
      let connects = CONNECTS_PER_TURN;
      for (const subscriber of subscribers) {
        for (const result of subscriber.line?.operation.results.splice(0) ?? [])
          subscriber.history.take(result);
        if (subscriber.line?.operation.ended) hangUp(subscriber);
        if (!subscriber.line && connects-- > 0) connect(subscriber);
      }
    },
    churn: () => hangUp(subscribers[below(size)]),
    leave: () => subscribers.forEach(hangUp),
  };
}
