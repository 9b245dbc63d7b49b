import { allShops, type Result, type Topic, watch } from './shops.ts';

/** A one-slot iterator, which costs the peers less than their own PubSub classes. */
function results(topic: Topic): AsyncIterableIterator<Result> {
  let unread: Result | undefined;
  let reader: ((next: IteratorResult<Result>) => void) | undefined;
  const stop = watch(topic, (value) => {
    unread = reader ? undefined : value;
    reader?.({ done: false, value });
    reader = undefined;
  });
  return {
    next: () =>
      new Promise((resolve) => {
        if (unread) resolve({ done: false, value: unread });
        else reader = resolve;
        unread = undefined;
      }),
    async return() {
      stop();
      return { done: true, value: undefined };
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}

const PANELS = [1, 2, 3, 4, 5, 6].map((number) => `panel${number}`);
const panelFields = PANELS.map((name) => `${name}: [Shop!]!`).join(' ');

export const typeDefs = `
  type Shop { id: Int!  name: String!  gmv: String!  orders: Int! }
  type Query { shops: [Shop!]! }
  type Board { ${panelFields} }
  type Subscription { shops: [Shop!]!  shop(id: Int!): Shop  board: Board!  ${panelFields} }`;

const resolve = (result: Result): Result => result;
const all = { subscribe: () => results('all'), resolve };
const eachPanel = <Value>(value: Value): Record<string, Value> =>
  Object.fromEntries(PANELS.map((name) => [name, value]));

export const resolvers = {
  Query: { shops: allShops },
  Subscription: {
    shops: all,
    ...eachPanel(all),
    board: { ...all, resolve: eachPanel },
    shop: { subscribe: (_: unknown, { id }: { id: number }) => results(id), resolve },
  },
};
