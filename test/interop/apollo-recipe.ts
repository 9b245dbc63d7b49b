import { ApolloClient, ApolloLink, HttpLink, InMemoryCache } from '@apollo/client';
import { SetContextLink } from '@apollo/client/link/context';
import { GraphQLWsLink } from '@apollo/client/link/subscriptions';
import { createClient } from 'graphql-ws';
import { resumingFeeds } from 'livehouse/client';

export function createLiveClient(url: string, getToken: () => string | Promise<string>) {
  const socket = createClient({
    url: url.replace(/^http/, 'ws'),
    // Asked on each connection, so a socket that closed on an expired token comes back with a new one.
    connectionParams: async () => ({ token: await getToken() }),
    retryAttempts: Number.POSITIVE_INFINITY,
    shouldRetry: () => true,
    retryWait: () => new Promise((resolve) => setTimeout(resolve, 500 + Math.random() * 2000)),
  });
  const withToken = new SetContextLink(async () => ({
    headers: { authorization: `Bearer ${await getToken()}` },
  }));
  return new ApolloClient({
    // Mutations stay off the socket, which would send an unanswered one again after a reconnect.
    link: ApolloLink.split(
      ({ operationType }) => operationType === 'subscription',
      // Otherwise a feed would start again with its first variables, and miss the rows in between.
      new GraphQLWsLink(resumingFeeds(socket)),
      withToken.concat(new HttpLink({ uri: url })),
    ),
    // Otherwise a second widget joins the first one's subscription, and gets nothing until a change.
    queryDeduplication: false,
    // Otherwise rows with the same `id` overwrite each other, though their filters differ.
    cache: new InMemoryCache({ dataIdFromObject: () => undefined }),
  });
}
