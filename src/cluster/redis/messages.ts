import type { Snapshot } from '../../changes/fingerprints.ts';
import type { Hold } from '../../changes/holds.ts';
import type { PagesRequest } from '../../feeds/lending.ts';
import type { LoanRequest } from '../../live/lending.ts';

// How nodes agree through Redis, which keeps nothing that they could not rebuild.
//
// 1. Redis delivers what is published in one order, to all nodes. Announcements, polls and holds all travel that
//    way. So whatever change makes a node ask for a result has reached the owner before the question does.
// 2. A message can be lost only while a connection is down. A node that comes back says that it `hasMissed`
//    some, and then every node refreshes everything.
// 3. A batch or tail has one owner: the first node to claim it, for as long as that node answers. Whoever gets no answer
//    takes over. Two owners for a moment cost a query, never a wrong result.
// 4. A node's results never go backwards. It says where its last one came from, and any other source runs a new query.
// 5. Each node states all its tickets for the cap, and all its holds, every time. So an emptied Redis mends
//    itself, and a dead node's tickets lapse.
// 6. A node without Redis carries on alone, within its share of the cap.
// 7. The node that polled last also lists the parts after an announcement, and reads the extents that any node wants.
//    Each node works out the change for itself, and takes whatever a snapshot does not explain for anything.

/** Asks the owner of a batch for results, or that of a tail for rows. `view` is the field's fingerprint. */
export type LoadMessage = { readonly view: string } & (
  | ({ readonly type: 'load' } & LoanRequest)
  | ({ readonly type: 'pages' } & PagesRequest)
);

/** What the watchers of one scope say to each other. */
export type PollMessage = { readonly scope: string } & (
  | { readonly type: 'polled'; readonly snapshot: Snapshot }
  /** The sender needs the extents of these shapes, and of no others. */
  | { readonly type: 'want'; readonly shapes: readonly string[] }
  /** Answered with true once a listing from after these tables' announcements has been published. */
  | { readonly type: 'list'; readonly tables: readonly string[] }
);

/** What nodes say to each other. A node ignores a type that it does not know. */
export type Message =
  /** `hasMissed`: the sender was cut off, and may have seen changes that it could not pass on. */
  | { readonly type: 'joined'; readonly hasMissed: boolean }
  | { readonly type: 'alive' }
  | { readonly type: 'left' }
  /** Answering shows that all that was published before has been taken in. */
  | { readonly type: 'sync' }
  | { readonly type: 'changed' }
  | { readonly type: 'stop skipping'; readonly subject: string }
  | PollMessage
  /** Answered with a `Confirmation`. */
  | { readonly type: 'hold'; readonly holds: readonly Hold[] }
  | LoadMessage;
