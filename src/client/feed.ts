import { codeOf, type Document, type FieldOf, keyOf, textOf } from './document.ts';
import type { Payload, Result, SocketClient } from './socket.ts';
import { callSafely, createStore, type Store, valueIn, type WatchOptions } from './store.ts';

const KEPT_ROWS = 1000;
/** At least this many of the latest rows are known again if a resume repeats them. */
const KEPT_KEYS = 100_000;
const HOW_TO_RESUME = 'select "cursor" and "data" of its Updates field, and pass it "after: $after"';

/** A feed's row, whether the operation selects the feed's own field or its `Updates` field. */
export type RowOf<Data> = unknown extends Data
  ? Record<string, unknown>
  : FieldOf<Data> extends readonly (infer Row)[] | { data: readonly (infer Row)[] }
    ? Row
    : never;

export type FeedOptions<Row, Variables = Record<string, unknown>> = WatchOptions<Variables> & {
  /** How many of the latest rows `data` holds. Default: 1,000. */
  readonly keep?: number;
  /** Called with each page's new rows, and the cursor that follows them. */
  onRows?(rows: readonly Row[], cursor: string | undefined): void;
} & (
    | {
        readonly resume?: true;
        /** The fields that tell rows apart, or a function that does. Repeats are dropped by it. */
        readonly key: readonly (keyof Row & string)[] | ((row: Row) => unknown);
      }
    /** After a lost connection it starts afresh, and what `last` brings replaces the rows. */
    | { readonly resume: false; readonly key?: undefined }
  );

/** Gives the way to make a payload resume from a message's cursor, unless the operation has no variable for that. */
function resumerOf(payload: Payload): ((value: unknown) => string | undefined) | undefined {
  const variable = /\bafter\s*:\s*\$(\w+)/.exec(codeOf(payload))?.[1];
  if (!variable) return undefined;
  return (value) => {
    const cursor = (value as { cursor?: string } | null)?.cursor;
    if (cursor) payload.variables = { ...payload.variables, [variable]: cursor };
    return cursor;
  };
}

/**
 * Follows a feed. `data` has its latest rows in order of arrival. After a lost connection it resumes, so that
 * each row comes once.
 *
 * @throws TypeError if the operation cannot be resumed, and `resume` is not false.
 */
export function watchFeed<Data = unknown, Variables = Record<string, unknown>>(
  client: SocketClient,
  document: Document<Data, Variables>,
  options: FeedOptions<NoInfer<RowOf<Data>>, NoInfer<Variables>>,
): Store<readonly RowOf<Data>[]> {
  type Row = RowOf<Data>;
  const { operationName, variables, keep = KEPT_ROWS, key, onRows } = options as FeedOptions<Row>;
  const payload = { query: textOf(document), operationName, variables };
  const advance = options.resume === false ? undefined : resumerOf(payload);
  if (options.resume !== false && !(advance && key))
    throw new TypeError(`To resume a feed, ${HOW_TO_RESUME}, and give a key. Or set resume: false.`);
  /** By its key, the number of the subscription that brought a row. The older map is dropped when the newer is full. */
  let [older, newer] = [new Map<string, number>(), new Map<string, number>()];
  let subscription = 0;

  /** Within one subscription the gateway repeats nothing, so there equal keys are different rows. */
  function isNew(row: Row): boolean {
    if (!key) return true;
    const id = typeof key === 'function' ? JSON.stringify(key(row)) : keyOf(row, key);
    if ((newer.get(id) ?? older.get(id) ?? subscription) !== subscription) return false;
    if (newer.size === KEPT_KEYS) [older, newer] = [newer, new Map()];
    newer.set(id, subscription);
    return true;
  }

  function read(value: unknown, data: readonly Row[], isFirst: boolean): readonly Row[] {
    const page = Array.isArray(value) ? value : (value as { data?: Row[] } | null)?.data;
    const cursor = advance?.(value);
    if (!page || (advance && !cursor)) throw new TypeError(`To follow a feed, ${HOW_TO_RESUME}.`);
    if (isFirst) subscription++;
    const rows = page.filter(isNew);
    if (rows.length > 0) callSafely(() => onRows?.(rows, cursor), undefined);
    const before = isFirst && !advance ? [] : data;
    return rows.length === 0
      ? before
      : before.concat(rows).slice(Math.max(0, before.length + rows.length - keep));
  }

  return createStore(client, { initial: [], payload, read, isFeed: true }, options);
}

/**
 * For libraries that subscribe through a graphql-ws client, such as Apollo Client. That client sends the first
 * variables again after a reconnect, and so would skip a feed's rows. This one resumes from the last cursor.
 * A feed that cannot be resumed ends with an error instead.
 */
export function resumingFeeds<Client extends SocketClient>(client: Client): Client {
  const subscribe: SocketClient['subscribe'] = (given, sink) => {
    const payload = { ...given };
    const advance = resumerOf(payload);
    let wouldMissRows = false;
    const stop = (): void => {
      unlisten();
      unsubscribe();
    };
    const unlisten = client.on('closed', () => {
      if (!wouldMissRows) return;
      stop();
      sink.error([
        { message: `The connection was lost, and rows may be missed. To resume a feed, ${HOW_TO_RESUME}.` },
      ]);
    });
    const unsubscribe = client.subscribe(payload, {
      next(result: Result): void {
        // Only a feed's messages have no version.
        const { live } = (result.extensions ?? {}) as { live?: { version?: number } };
        if (result.data)
          wouldMissRows = !advance?.(valueIn(result)) && live !== undefined && live.version === undefined;
        sink.next(result);
      },
      error: (failure) => sink.error(failure),
      complete: () => sink.complete(),
    });
    return stop;
  };
  return { ...client, subscribe };
}
