// `livehouse/react`.
import { useEffect, useMemo, useRef, useSyncExternalStore } from 'react';
import { type Document, textOf } from './document.ts';
import { type FeedOptions, type RowOf, watchFeed } from './feed.ts';
import { type ValueOf, watchLive } from './live.ts';
import type { SocketClient } from './socket.ts';
import type { State, Store, WatchOptions } from './store.ts';

/** `watchLive` as a hook. With other variables it starts afresh, and never shows the last ones' data. */
export function useLive<Data = unknown, Variables = Record<string, unknown>>(
  client: SocketClient,
  document: Document<Data, Variables>,
  options: WatchOptions<NoInfer<Variables>> = {},
): State<ValueOf<Data> | undefined> {
  return useStore(watchLive<Data, Variables>, client, document, options);
}

/** `watchFeed` as a hook. React may render once for several pages, so take each row in `onRows`. */
export function useFeed<Data = unknown, Variables = Record<string, unknown>>(
  client: SocketClient,
  document: Document<Data, Variables>,
  options: FeedOptions<NoInfer<RowOf<Data>>, NoInfer<Variables>>,
): State<readonly RowOf<Data>[]> {
  return useStore(watchFeed<Data, Variables>, client, document, options);
}

/** The options may be written inline: they are compared as JSON, and the latest of their functions are called. */
function useStore<Options extends object, Value>(
  watch: (client: SocketClient, query: string, options: Options) => Store<Value>,
  client: SocketClient,
  document: string | object,
  options: Options,
): State<Value> {
  const latest = useRef(options as Record<string, unknown>);
  useEffect(() => {
    latest.current = options as Record<string, unknown>;
  });
  const query = useMemo(() => textOf(document), [document]);
  const json = JSON.stringify(options, (_, value) => (typeof value === 'function' ? 'function' : value));
  // biome-ignore lint/correctness/useExhaustiveDependencies: `json` stands for the options, and `watch` never changes.
  const store = useMemo(() => {
    const calling =
      (name: string) =>
      (...args: unknown[]) =>
        (latest.current[name] as (...args: unknown[]) => unknown)(...args);
    const entries = Object.entries(options).map(([name, value]) => [
      name,
      typeof value === 'function' ? calling(name) : value,
    ]);
    return watch(client, query, Object.fromEntries(entries));
  }, [client, query, json]);
  const read = (): State<Value> => store.state;
  return useSyncExternalStore(store.subscribe, read, read);
}
