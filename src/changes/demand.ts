import { LRUCache } from 'lru-cache';
import type { Read } from '../analysis/footprint.ts';
import { readsOf } from '../analysis/sources.ts';
import { shapeOf } from './extent.ts';
import type { Followers } from './followers.ts';
import type { Subject } from './subject.ts';

const MOST_NODES = 1000;

/** Which extents are worth a query: those that something follows, on this node or on another. */
export class Demand {
  /** The shapes that each other node asked for last. */
  readonly #remote: LRUCache<string, ReadonlySet<string>>;
  #stated = '';

  /** Other nodes repeat their wishes more often than `lifeMs`. */
  constructor(
    private readonly followers: Followers,
    lifeMs: number,
    private readonly tell: (shapes: readonly string[]) => void,
  ) {
    this.#remote = new LRUCache({ max: MOST_NODES, ttl: Math.ceil(lifeMs) });
  }

  /** Tells the other nodes which shapes this one wants, if that has changed or is to be repeated. */
  state(isRepeated: boolean): void {
    const followed = this.followers.subjects.filter(wantsExtents);
    const shapes = [...new Set(followed.flatMap(selectiveReadsOf).map(shapeOf))];
    const stated = shapes.join();
    if (stated !== this.#stated || (isRepeated && shapes.length > 0)) this.tell(shapes);
    this.#stated = stated;
  }

  heard(node: string, shapes: readonly string[]): void {
    this.#remote.set(node, new Set(shapes));
  }

  /** One read for each shape that is wanted of a table. */
  readsOf(table: string): Read[] {
    const remote = [...this.#remote.values()];
    const wanted = [...(this.followers.readersOf(table)?.keys() ?? [])].flatMap((subject) =>
      selectiveReadsOf(subject).filter(
        (read) =>
          read.table === table &&
          (wantsExtents(subject) || remote.some((shapes) => shapes.has(shapeOf(read)))),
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
