import type { Liveness, Update } from '../delivery/mailbox.ts';
import type { Content } from '../loaders/loader.ts';
import { diffRows, type RowIndex } from './compare.ts';

export interface ResultFacts {
  readonly version: number;
  readonly stale: boolean;
  asOf: string;
  readonly content: Content;
  /** For a keyed view: the rows of this version, and those of the one before if there was one. */
  readonly index: RowIndex | undefined;
  readonly baseIndex: RowIndex | undefined;
}

/** One version of an instance. Each of its two updates is made once, when someone first needs it. */
export class Result {
  readonly facts: ResultFacts;
  #whole: Update | undefined;
  #diff: Update | undefined;

  constructor(facts: ResultFacts) {
    this.facts = facts;
  }

  /** A later query gave the same rows. Whoever comes from now on is told of that one. */
  confirm(asOf: string): void {
    this.facts.asOf = asOf;
    this.#whole = undefined;
    this.#diff = undefined;
  }

  /** The diff for a subscriber who holds the version before; for anyone else, the whole result. */
  after(heldVersion: number | undefined): Update {
    const { version, content, index, baseIndex } = this.facts;
    if (index && baseIndex && heldVersion === version - 1) {
      this.#diff ??= this.#update(heldVersion, diffRows(baseIndex, index));
      return this.#diff;
    }
    this.#whole ??= this.#update(null, { upserts: content.value, deletes: [], order: null });
    return this.#whole;
  }

  #update(baseVersion: number | null, { upserts, deletes, order }: Record<string, unknown>): Update {
    const { version, stale, asOf, content } = this.facts;
    const live: Liveness = { version, stale, asOf };
    const data = content.value;
    return {
      data,
      live,
      bytes: content.json.length,
      envelope: { version, stale, asOf, data, baseVersion, upserts, deletes, order },
    };
  }
}
