import type { Update } from '../live/mailbox.ts';
import { type Content, rowErrorsOf } from '../loaders/content.ts';

/** What a feed says about itself with every message. */
export interface FeedState {
  readonly cursor: string;
  readonly stale: boolean;
  readonly asOf: string;
}

export interface FeedUpdate extends Update {
  readonly data: readonly unknown[];
  readonly envelope: FeedState;
  /** The message that follows it, with an error for the rows that were left out. */
  readonly notice?: FeedUpdate;
}

/**
 * An update without rows only tells the client where it stands. Errors get a message of their own, because
 * some clients drop the data of a message that has any.
 */
export function feedUpdate(
  { data, leftOut }: { readonly data: readonly unknown[] } & Pick<Content, 'leftOut'>,
  { cursor, stale, asOf }: FeedState,
): FeedUpdate {
  const envelope = { cursor, stale, asOf, data };
  const update = { data, envelope, live: { stale, asOf } };
  if (!leftOut) return update;
  const notice = { ...feedUpdate({ data: [] }, envelope), rowErrors: rowErrorsOf({ leftOut }) };
  return data.length > 0 ? { ...update, notice } : notice;
}
