import type { Read } from '../analysis/footprint.ts';
import { readsOf } from '../analysis/sources.ts';
import { shapeOf } from './extent.ts';
import type { Followers } from './followers.ts';
import type { Subject } from './subject.ts';

/** Which extents are worth a query: those that something follows, on this node or on another. */
export class Demand {
  /** The shapes that other nodes have asked for, and until when. */
  readonly #remote = new Map<string, number>();

  /** Other nodes repeat their wishes more often than `lifeMs`. */
  constructor(
    private readonly followers: Followers,
    private readonly lifeMs: number,
  ) {}

  /** The shapes that this node wants. */
  get own(): string[] {
    const followed = this.followers.subjects.filter(wantsExtents);
    return [...new Set(followed.flatMap(selectiveReadsOf).map(shapeOf))];
  }

  heard(shapes: readonly string[]): void {
    const nowMs = performance.now();
    for (const [shape, untilMs] of this.#remote) if (untilMs < nowMs) this.#remote.delete(shape);
    for (const shape of shapes) this.#remote.set(shape, nowMs + this.lifeMs);
  }

  /** One read for each shape that is wanted of a table. */
  readsOf(table: string): Read[] {
    const nowMs = performance.now();
    const wanted = [...(this.followers.readersOf(table)?.keys() ?? [])].flatMap((subject) =>
      selectiveReadsOf(subject).filter(
        (read) =>
          read.table === table && (wantsExtents(subject) || (this.#remote.get(shapeOf(read)) ?? 0) > nowMs),
      ),
    );
    return [...new Map(wanted.map((read) => [shapeOf(read), read])).values()];
  }
}

function wantsExtents({ followers, blindChanges }: Subject): boolean {
  return followers.size > 0 && blindChanges === 0;
}

function selectiveReadsOf(subject: Subject): Read[] {
  return readsOf(subject.sources).filter(({ whyAll }) => !whyAll);
}
