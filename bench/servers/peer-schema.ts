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

export const typeDefs = `
  type Shop { id: Int!  name: String!  gmv: String!  orders: Int! }
  type Query { shops: [Shop!]! }
  type Subscription { shops: [Shop!]!  shop(id: Int!): Shop }`;

const resolve = (result: Result): Result => result;

export const resolvers = {
  Query: { shops: allShops },
  Subscription: {
    shops: { subscribe: () => results('all'), resolve },
    shop: { subscribe: (_: unknown, { id }: { id: number }) => results(id), resolve },
  },
};
