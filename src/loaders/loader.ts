import type { Bound, Params } from '../clickhouse/database.ts';
import type { ClientError } from '../errors.ts';
import type { Purpose, Session } from '../guard/session.ts';
import type { Content } from './content.ts';

/** A selected `@lookup` field with its arguments bound. Plain JSON, so that it can be keyed and shared. */
export interface Join {
  /** The lookup's name, `Type.field`. */
  readonly lookup: string;
  readonly params: Params;
  /** The fields that lead from a row to the parent object; empty when the row is the parent. */
  readonly path: readonly string[];
  /** The property of the parent that receives the matches. */
  readonly slot: string;
  /** The client gave some argument another value than its default. */
  readonly isChosen?: boolean;
  /** Lookups selected within the matches. */
  readonly joins: readonly Join[];
}

/** What sets one instance apart from the others in its batch. Plain JSON. */
export interface Member {
  /** Unique within the batch, and the same on every node. */
  readonly key: string;
  readonly batchValue: Bound | undefined;
  readonly joins: readonly Join[];
  /** For a board: by the slot of each selected panel, its position in the statement. A join's path starts with a slot. */
  readonly panels?: Readonly<Record<string, number>>;
}

/** One refresh of some instances of a view. */
export interface Refresh extends Omit<Purpose, 'view'> {
  /** All the view's parameters but the `batchBy` one. */
  readonly params: Params;
  readonly members: readonly Member[];
  /** The client that is charged for rows while they wait for their lookups. */
  readonly payer: string | undefined;
}

export interface Loaded {
  /** In the order of `members`. A member can fail alone. One of several gets undefined if there was no room for it. */
  readonly outcomes: readonly (Content | ClientError | undefined)[];
  /** When the first query started, as epoch time. */
  readonly asOfMs: number;
  /** How long ClickHouse worked for it, without the wait for slots. */
  readonly busyMs: number;
  readonly rowsRead: number;
  readonly mayLag: boolean;
  readonly signatures: Session['signatures'];
  /** A query ran out of time or memory. */
  readonly isOverloaded: boolean;
}

/** Fetches results. It never rejects: a failure is the outcome of those that it concerns. */
export type Loader = (refresh: Refresh) => Promise<Loaded>;
