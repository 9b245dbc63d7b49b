import { keyOf } from './document.ts';

/** The fields of a `vUpdates` message that carry a diff. Select them all. */
export interface Diff<Row, Key extends keyof Row> {
  readonly version: number;
  readonly baseVersion: number | null;
  readonly upserts: readonly Row[];
  readonly deletes: readonly Pick<Row, Key>[];
  readonly order: readonly Pick<Row, Key>[] | null;
}

/** What a client holds of a view. */
export interface Held<Row> {
  readonly version: number;
  readonly rows: readonly Row[];
}

/** A message was lost on the way, as routers may do under load. Subscribe again to get a whole result. */
export class GapError extends Error {
  override readonly name = 'GapError';
}

/**
 * Applies a `vUpdates` message to what is held, without changing either. Unchanged rows keep their identity.
 *
 * @param key The same fields as in `@live(key:)`.
 * @throws GapError if the diff does not follow the version that is held.
 */
export function applyUpdate<Row extends object, Key extends keyof Row>(
  held: Held<Row> | undefined,
  update: Diff<Row, Key>,
  key: readonly Key[],
): Held<Row> {
  const { version, baseVersion, upserts, deletes, order } = update;
  if ([version, baseVersion, upserts, deletes, order].some((field) => field === undefined)) {
    throw new TypeError('applyUpdate needs version, baseVersion, upserts, deletes and order to be selected.');
  }
  if (baseVersion === null) return { version, rows: upserts };
  if (baseVersion !== held?.version) {
    throw new GapError(`Version ${version} follows ${baseVersion}, but ${held?.version ?? 'none'} is held.`);
  }

  const idOf = (row: Pick<Row, Key>): string => keyOf(row, key);
  const rows = new Map([...held.rows, ...upserts].map((row) => [idOf(row), row]));
  for (const row of deletes) rows.delete(idOf(row));
  const find = (row: Pick<Row, Key>): Row => {
    const found = rows.get(idOf(row));
    if (!found) throw new GapError(`Version ${version} orders the row ${idOf(row)}, which is not held.`);
    return found;
  };
  return { version, rows: order ? order.map(find) : [...rows.values()] };
}
