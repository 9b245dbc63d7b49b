// `livehouse/client`. Nothing here imports anything, not even a type, so it runs wherever a graphql-ws client does.
export { applyUpdate, type Diff, GapError, type Held } from './diffs.ts';
export type { Document } from './document.ts';
export { type FeedOptions, type RowOf, resumingFeeds, watchFeed } from './feed.ts';
export { type ValueOf, watchLive } from './live.ts';
export type { LiveError, Result, SocketClient } from './socket.ts';
export type { State, Store, WatchOptions } from './store.ts';
