import type { Update } from '../delivery/mailbox.ts';

/** What a feed says about itself with every batch. */
export interface Standing {
  readonly cursor: string;
  readonly stale: boolean;
  readonly asOf: string;
}

export interface BatchUpdate extends Update {
  readonly data: readonly unknown[];
  readonly envelope: Standing;
}

/** A batch without rows only tells the client where it stands. */
export function batchUpdate(data: readonly unknown[], { cursor, stale, asOf }: Standing): BatchUpdate {
  const envelope = { cursor, stale, asOf, data };
  return { data, envelope, live: { stale, asOf } };
}
