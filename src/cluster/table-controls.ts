import { requireTableName } from '../analysis/table-names.ts';
import type { LocalNode, Peers } from './peers.ts';

/** What an operator or a writer can say about a table, to all nodes. Each rejects a name that is none. */
export interface TableControls {
  /** Resolves once every node that can be reached has told its followers. */
  announce(table: string): Promise<void>;
  /**
   * Resolves once every node has applied the hold, with whether any view reads the table.
   * Rejects with `UNAVAILABLE` if some node may not have heard.
   */
  hold(table: string, forMs: number): Promise<boolean>;
  release(table: string): Promise<boolean>;
}

export function createTableControls({ holds, followers }: LocalNode, peers: Peers): TableControls {
  async function hold(text: string, forMs: number): Promise<boolean> {
    const table = requireTableName(text);
    const isReadElsewhere = await peers.hold(holds.set(table, forMs));
    return isReadElsewhere || followers.readersOf(table) !== undefined;
  }
  return {
    announce: async (table) => peers.announce(requireTableName(table)),
    hold,
    release: (table) => hold(table, 0),
  };
}
