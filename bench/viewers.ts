import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { SignJWT } from 'jose';
import { dataOf, type Operation, type Transport } from './client.ts';
import { Crowd, type Message } from './crowd.ts';
import { FLOOR, SECRET, type Server } from './server.ts';
import { type Stage, timed } from './stage.ts';

export interface Workload {
  readonly subscribers: number;
  /** The rows of the one result that all share, or a row of their own for each. */
  readonly rows: number | 'own';
  /** How many different selections the subscribers have between them. */
  readonly selections?: number;
  readonly transport?: Transport;
  /** The least time from one change to the next. */
  readonly periodMs?: number;
}

/** Longer than the default throttle, so that it holds back no change. */
export const REST_MS = 120;
export const SHOP_FIELDS = 'id name gmv orders';

/** Gives each of the first so many shops one more order. */
export async function addOrders({ clickhouse }: Stage, shops: number): Promise<void> {
  await clickhouse.sql(`INSERT INTO orders SELECT number, number + 0.25 FROM numbers(${shops})`);
}

/** A shop's row after so many orders, worked out without ClickHouse. */
export function shopAfter(orders: number, id: number, ordersKey = 'orders'): object {
  return { id, name: `Shop ${id}`, gmv: String((id + 0.25) * orders), [ordersKey]: orders };
}

function sign(subscriber: number): Promise<string> {
  return new SignJWT({ sub: `viewer-${subscriber}` })
    .setProtectedHeader({ alg: 'HS256' })
    .setExpirationTime('1h')
    .sign(Buffer.from(SECRET));
}

/** A crowd that watches the shops. Every message that it gets is checked, once the clock has stopped. */
export class Viewers implements Disposable {
  readonly #crowd: Crowd;
  #orders = 0;

  static async of(stage: Stage, server: Server, workload: Workload): Promise<Viewers> {
    const length = server.contender.withTokens ? workload.subscribers : 0;
    const tokens = await Promise.all(Array.from({ length }, (_, subscriber) => sign(subscriber)));
    const viewers = new Viewers(stage, server, workload, tokens);
    await viewers.#insert();
    await server.notify('orders');
    return viewers;
  }

  private constructor(
    private readonly stage: Stage,
    private readonly server: Server,
    private readonly workload: Workload,
    private readonly tokens: readonly string[],
  ) {
    this.#crowd = new Crowd(server.port);
  }

  get size(): number {
    return this.#crowd.size;
  }

  /** Gives how many a second went from connecting to holding a first result. */
  async join(count: number): Promise<number> {
    const [ms, messages] = await timed(() => this.#crowd.join(count, (at) => this.#operation(at)));
    this.#check(messages, count);
    return (count / ms) * 1000;
  }

  /**
   * Changes every row. Gives the milliseconds from the notification to the last subscriber, or what else
   * `measure` finds during that time.
   */
  async change(measure = timed): Promise<number> {
    await this.#insert();
    const start = performance.now();
    const [ms, [messages]] = await measure(() =>
      Promise.all([this.#crowd.receive(), this.server.notify('orders')]),
    );
    const rested = sleep(Math.max(REST_MS, start + (this.workload.periodMs ?? 0) - performance.now()));
    this.#check(messages, this.size);
    await rested;
    return ms;
  }

  [Symbol.dispose](): void {
    this.#crowd[Symbol.dispose]();
  }

  #insert(): Promise<void> {
    const { rows, subscribers } = this.workload;
    this.#orders++;
    return addOrders(this.stage, rows === 'own' ? subscribers : rows);
  }

  #alias(subscriber: number): string | undefined {
    const { selections } = this.workload;
    return selections ? `orders${subscriber % selections}` : undefined;
  }

  #operation(subscriber: number): Operation {
    const { rows, transport = 'websocket' } = this.workload;
    const alias = this.#alias(subscriber);
    const fields = alias ? SHOP_FIELDS.replace('orders', `${alias}: orders`) : SHOP_FIELDS;
    const document =
      rows === 'own'
        ? { query: `subscription ($id: Int!) { shop(id: $id) { ${fields} } }`, variables: { id: subscriber } }
        : { query: `subscription { shops { ${fields} } }` };
    return { transport, token: this.tokens[subscriber], ...document };
  }

  #check(messages: readonly Message[], count: number): void {
    const { rows } = this.workload;
    assert.equal(messages.length, count, 'More messages came than there are subscribers');
    assert.equal(
      new Set(messages.map(({ subscriber }) => subscriber)).size,
      count,
      'A subscriber got two messages',
    );
    // A message that equals one already found right for the same audience needs no parsing.
    const right = new Map<unknown, string>();
    for (const { subscriber, json, id } of messages) {
      const text = id ? json.replace(id, '') : json;
      assert(!id || text !== json || this.server.contender === FLOOR, 'A message has the wrong operation id');
      const alias = this.#alias(subscriber);
      const audience = rows === 'own' ? subscriber : alias;
      if (right.get(audience) === text) continue;
      const expected =
        rows === 'own'
          ? { shop: shopAfter(this.#orders, subscriber, alias) }
          : { shops: Array.from({ length: rows }, (_, shop) => shopAfter(this.#orders, shop, alias)) };
      assert.deepEqual(dataOf(text), expected);
      right.set(audience, text);
    }
  }
}
