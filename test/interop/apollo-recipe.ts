import { ApolloClient, InMemoryCache } from '@apollo/client';
import { GraphQLWsLink } from '@apollo/client/link/subscriptions';
import { createClient } from 'graphql-ws';

export function createLiveClient(url: string, getToken: () => string | Promise<string>) {
  const socket = createClient({
    url,
    // Asked on each connection, so a socket that closed on an expired token comes back with a new one.
    connectionParams: async () => ({ token: await getToken() }),
    retryAttempts: Number.POSITIVE_INFINITY,
    shouldRetry: () => true,
    retryWait: (retries) =>
      new Promise((go) => setTimeout(go, Math.random() * Math.min(500 * 2 ** retries, 10_000))),
  });
  return new ApolloClient({
    link: new GraphQLWsLink(socket),
    // Otherwise a second widget joins the first one's subscription, and gets nothing until a change.
    queryDeduplication: false,
    // Otherwise rows with the same `id` overwrite each other, though their filters differ.
    cache: new InMemoryCache({ dataIdFromObject: () => undefined }),
  });
}
