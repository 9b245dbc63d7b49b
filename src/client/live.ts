import { applyUpdate, type Diff, type Held } from './diffs.ts';
import { codeOf, type Document, type FieldOf, textOf } from './document.ts';
import type { Payload, SocketClient } from './socket.ts';
import { createStore, isEnvelope, type Store, type WatchOptions } from './store.ts';

const DIFF_FIELDS = ['version', 'baseVersion', 'upserts', 'deletes', 'order'] as const;

type Row = Record<string, unknown>;

/** A view's value, whether the operation selects the view's own field, or `data` or the diffs of its `Updates` field. */
export type ValueOf<Data> = unknown extends Data
  ? unknown
  : FieldOf<Data> extends { version: number; deletes: unknown; upserts: infer Rows }
    ? Rows
    : FieldOf<Data> extends { stale: boolean; data: infer Value }
      ? Value
      : FieldOf<Data>;

/** The fields that `deletes` selects are the view's key. */
function keyIn(payload: Payload): string[] {
  const selection = /\bdeletes\s*{([\w\s,:]*)}/.exec(codeOf(payload))?.[1];
  if (!selection) throw new TypeError('Select the key fields in "deletes" by name, without a fragment.');
  return selection.replace(/:\s*\w+/g, '').match(/\b(?!__)\w+/g) ?? [];
}

/** Follows a view or a board. `data` is undefined until the first result. */
export function watchLive<Data = unknown, Variables = Record<string, unknown>>(
  client: SocketClient,
  document: Document<Data, Variables>,
  options: WatchOptions<NoInfer<Variables>> = {},
): Store<ValueOf<Data> | undefined> {
  const { operationName, variables } = options as WatchOptions;
  const payload = { query: textOf(document), operationName, variables };
  let key: string[] | undefined;
  let held: Held<Row> | undefined;

  function read(value: unknown): unknown {
    if (!isEnvelope(value)) return value;
    if (!DIFF_FIELDS.every((field) => field in value)) return 'data' in value ? value.data : value;
    key ??= keyIn(payload);
    held = applyUpdate(held, value as unknown as Diff<Row, string>, key);
    return held.rows;
  }

  const reader = { initial: undefined, payload, read };
  return createStore(client, reader, options) as Store<ValueOf<Data> | undefined>;
}
