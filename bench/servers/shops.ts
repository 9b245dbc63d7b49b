// What the peers and the floor share: the gateway's SQL, run once per notification for all subscribers.
import { readFileSync } from 'node:fs';
import { createClient } from '@clickhouse/client';
import DataLoader from 'dataloader';
import { Redis } from 'ioredis';

export interface Shop {
  id: number;
  name: string;
  gmv: string;
  orders: number;
}

/** A shop's id, or `all` for the list. */
export type Topic = number | 'all';
export type Result = Shop | Shop[];
type Listener = (result: Result) => void;

export const port = Number(process.env.LIVEHOUSE_PORT);

const readSql = (name: string): string =>
  readFileSync(new URL(`../schema/${name}.sql`, import.meta.url), 'utf8');
const [ALL_SHOPS, SOME_SHOPS] = [readSql('shops'), readSql('shop')];
const clickhouse = createClient({
  url: process.env.CLICKHOUSE_URL,
  clickhouse_settings: { output_format_json_quote_decimals: 1, output_format_json_quote_64bit_integers: 0 },
});

async function select(query: string, id?: readonly number[]): Promise<Shop[]> {
  const response = await clickhouse.query({ query, query_params: id && { id }, format: 'JSON' });
  return (await response.json<Shop>()).data;
}

const listeners = new Map<Topic, Set<Listener>>();
let latest: Promise<Shop[]> | undefined;

const firstResults = new DataLoader<number, Shop>(
  async (ids) => {
    const byId = new Map((await select(SOME_SHOPS, ids)).map((shop) => [shop.id, shop]));
    return ids.map((id) => byId.get(id) ?? new Error(`No shop ${id}`));
  },
  // A few milliseconds let subscribers on different sockets share a query.
  { cache: false, batchScheduleFn: (dispatch) => setTimeout(dispatch, 5) },
);

export function allShops(): Promise<Shop[]> {
  latest ??= select(ALL_SHOPS);
  return latest;
}

/** Gives the listener the current result, then each new one, until the returned function is called. */
export function watch(topic: Topic, listener: Listener): () => void {
  const audience = listeners.get(topic) ?? new Set();
  listeners.set(topic, audience.add(listener));
  void (topic === 'all' ? allShops() : firstResults.load(topic)).then(listener);
  return () => audience.delete(listener);
}

function publish(topic: Topic, result: Result): void {
  for (const listener of listeners.get(topic) ?? []) listener(result);
}

const redis = new Redis(process.env.REDIS_URL as string);
await redis.subscribe('livehouse:insert');
redis.on('message', async () => {
  latest = undefined;
  if (listeners.has('all')) return publish('all', await allShops());
  for (const shop of await select(SOME_SHOPS, [...listeners.keys()] as number[])) publish(shop.id, shop);
});
