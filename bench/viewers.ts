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
  /** Six panels with that result on each socket: as subscriptions to six views, six to one view, or one field. */
  readonly panels?: 'apart' | 'aliased' | 'together';
  readonly transport?: Transport;
  readonly compresses?: boolean;
  /** The least time from one change to the next. */
  readonly periodMs?: number;
}

/** Longer than the default throttle, so that it holds back no change. */
export const REST_MS = 120;
export const PANELS = [1, 2, 3, 4, 5, 6].map((number) => `panel${number}`);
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

  get bytesRead(): number {
    return this.#crowd.bytesRead;
  }

  get #messagesEach(): number {
    return (this.workload.panels ?? 'together') === 'together' ? 1 : PANELS.length;
  }

  /** Gives how many a second went from connecting to holding a first result. */
  async join(count: number): Promise<number> {
    const [ms, messages] = await timed(() =>
      this.#crowd.join(count, (at) => this.#operation(at), this.#messagesEach),
    );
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
      Promise.all([this.#crowd.receive(this.size * this.#messagesEach), this.server.notify('orders')]),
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
    const { rows, panels, compresses, transport = 'websocket' } = this.workload;
    const alias = this.#alias(subscriber);
    const fields = `{ ${alias ? SHOP_FIELDS.replace('orders', `${alias}: orders`) : SHOP_FIELDS} }`;
    const common = { transport, compresses, token: this.tokens[subscriber] };
    if (rows === 'own')
      return {
        ...common,
        query: `subscription ($id: Int!) { shop(id: $id) ${fields} }`,
        variables: { id: subscriber },
      };
    const selected = (panels ? PANELS : ['shops']).map(
      (name) => `${name}${panels === 'aliased' ? ': shops' : ''} ${fields}`,
    );
    const roots = panels === 'together' ? [`board { ${selected.join(' ')} }`] : selected;
    const queries = roots.map((root) => `subscription { ${root} }`);
    return { ...common, query: queries.length > 1 ? queries : (queries[0] as string) };
  }

  /** The data of a message with this root field. */
  #expected(subscriber: number, field: string): object {
    const { rows, panels } = this.workload;
    const alias = this.#alias(subscriber);
    if (rows === 'own') return { shop: shopAfter(this.#orders, subscriber, alias) };
    const shops = Array.from({ length: rows }, (_, shop) => shopAfter(this.#orders, shop, alias));
    if (panels === 'together') return { board: Object.fromEntries(PANELS.map((name) => [name, shops])) };
    return { [panels && PANELS.includes(field) ? field : 'shops']: shops };
  }

  #check(messages: readonly Message[], subscribers: number): void {
    const count = subscribers * this.#messagesEach;
    assert.equal(messages.length, count, 'More messages came than there are subscriptions');
    const served = new Set<string>();
    // A message that equals one already found right for the same audience needs no parsing.
    const right = new Map<string, string>();
    for (const { subscriber, json, id } of messages) {
      const text = id ? json.replace(id, '') : json;
      assert(!id || text !== json || this.server.contender === FLOOR, 'A message has the wrong operation id');
      const [, field = ''] = /"data":{"(\w+)/.exec(text) ?? [];
      served.add(`${field} ${subscriber}`);
      const audience = `${field} ${this.workload.rows === 'own' ? subscriber : this.#alias(subscriber)}`;
      if (right.get(audience) === text) continue;
      assert.deepEqual(dataOf(text), this.#expected(subscriber, field));
      right.set(audience, text);
    }
    assert.equal(served.size, count, 'A subscription got two messages');
  }
}
