// Never run: `documents.test.ts` has the compiler check it.
import type { TypedDocumentNode } from '@graphql-typed-document-node/core';
import type { Client } from 'graphql-ws';
import { expectTypeOf } from 'vitest';
import { resumingFeeds, watchFeed, watchLive } from '../../src/client/index.ts';
import { useFeed, useLive } from '../../src/client/react.ts';
import { BigOrdersDocument, type BigOrdersSubscription } from '../generated/demo.ts';

type Order = BigOrdersSubscription['bigOrders'][number];
type Row = { id: number; name: string };
type Key = Pick<Row, 'id'>;
type Typed<Field> = TypedDocumentNode<{ __typename?: 'Subscription'; field: Field }, { site: number }>;

declare const client: Client;
declare const whole: Typed<Row[]>;
declare const wrapped: Typed<{ stale: boolean; data: Row }>;
declare const diffs: Typed<{
  version: number;
  baseVersion?: number | null;
  upserts: Row[];
  deletes: Key[];
  order?: Key[] | null;
}>;
declare const feed: Typed<{ cursor: string; data: Row[] }>;
const variables = { site: 1 };

export function Component() {
  expectTypeOf(useLive(client, wrapped, { variables }).data).toEqualTypeOf<Row | undefined>();
  expectTypeOf(useFeed(client, feed, { variables, key: ['id'] }).data).toEqualTypeOf<readonly Row[]>();
}

expectTypeOf(watchLive(client, whole, { variables }).state.data).toEqualTypeOf<Row[] | undefined>();
expectTypeOf(watchLive(client, diffs, { variables }).state.data).toEqualTypeOf<Row[] | undefined>();
expectTypeOf(watchLive(client, 'subscription { a }').state.data).toBeUnknown();
expectTypeOf(
  watchFeed(client, BigOrdersDocument, { variables: { min: '1' }, resume: false }).state.data,
).toEqualTypeOf<readonly Order[]>();
expectTypeOf(resumingFeeds(client)).toEqualTypeOf<Client>();
// @ts-expect-error The variables are typed.
watchLive(client, whole, { variables: { site: 'one' } });
// @ts-expect-error So is the key.
watchFeed(client, feed, { variables, key: ['nope'] });
