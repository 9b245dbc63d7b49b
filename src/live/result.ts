import { type Content, rowErrorsOf } from '../loaders/content.ts';
import { diffRows, type RowIndex } from './compare.ts';
import type { Liveness, Update } from './mailbox.ts';

export interface ResultFacts {
  readonly version: number;
  /** The version that brought these rows. Later ones have only changed the mark. */
  readonly contentVersion: number;
  readonly stale: boolean;
  asOf: string;
  readonly content: Content;
  /** For a keyed view: the rows of this version, and those of the one before if there was one. */
  readonly index: RowIndex | undefined;
  readonly baseIndex: RowIndex | undefined;
}

/** One version of an instance. Each of its updates is made once, when someone first needs it. */
export class Result {
  readonly facts: ResultFacts;
  #whole: Update | undefined;
  #diff: Update | undefined;
  #asStale: Result | undefined;

  constructor(facts: ResultFacts) {
    this.facts = facts;
  }

  /** The same version marked as stale, for a query that will not wait for the next. */
  get asStale(): Result {
    this.#asStale ??= new Result({ ...this.facts, stale: true });
    return this.#asStale;
  }

  /** The next version: the same rows, with another mark. */
  marked(stale: boolean, asOf = this.facts.asOf): Result {
    const { facts } = this;
    return new Result({ ...facts, version: facts.version + 1, stale, asOf, baseIndex: facts.index });
  }

  /** A later query gave the same rows. Whoever comes from now on is told of that one. */
  confirm(asOf: string): void {
    this.facts.asOf = asOf;
    this.#whole = undefined;
    this.#diff = undefined;
    this.#asStale = undefined;
  }

  /** The diff for a subscriber who has the version before; for anyone else, the whole result. */
  after(lastVersion: number | undefined): Update {
    const { version, content, index, baseIndex } = this.facts;
    if (index && baseIndex && lastVersion === version - 1) {
      this.#diff ??= this.#update(lastVersion, diffRows(baseIndex, index));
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
      rowErrors: rowErrorsOf(content),
      envelope: { version, stale, asOf, data, baseVersion, upserts, deletes, order },
    };
  }
}
