import type { Sources } from '../analysis/sources.ts';
import { namesOf } from '../analysis/table-names.ts';
import type { Follower } from './follower.ts';

/** The sources of one view or feed, and whoever follows them now. */
export interface Subject {
  readonly declared: Sources;
  /** As last traced. */
  sources: Sources;
  readonly followers: Set<Follower>;
  /** A notification has come since the last poll. */
  isAnnounced: boolean;
  isHeld: boolean;
}

/** Who reads which table: turns news about tables into calls to followers. */
export class Followers {
  /** Keyed by their statements, as a reload brings the same sources in new objects. */
  readonly #subjects = new Map<string, Subject>();
  readonly #keys = new WeakMap<Sources, string>();
  /** By both names of each table. */
  #readers = new Map<string, Set<Subject>>();
  /** How many follow now. */
  count = 0;

  /** `onFollow` is called for each new follower. */
  constructor(
    private readonly isHeld: (table: string) => boolean,
    private readonly onFollow: () => void,
  ) {}

  get subjects(): Subject[] {
    return [...this.#subjects.values()];
  }

  get tables(): string[] {
    return [...new Set(this.subjects.flatMap(({ sources }) => sources.tables))];
  }

  /** Makes these the known sources. Others stay only if they are still followed. */
  track(all: readonly Sources[]): void {
    const kept = new Set(all.map((sources) => Object.assign(this.#subjectOf(sources), { sources })));
    for (const [key, subject] of this.#subjects) {
      if (!kept.has(subject) && subject.followers.size === 0) this.#subjects.delete(key);
    }
    this.reindex();
  }

  follow(sources: Sources, follower: Follower): () => void {
    const isNew = !this.#subjects.has(this.#keyOf(sources));
    const subject = this.#subjectOf(sources);
    if (isNew) this.reindex();
    subject.followers.add(follower);
    this.count++;
    this.onFollow();
    if (subject.isHeld) follower.held(true);
    return () => {
      if (subject.followers.delete(follower)) this.count--;
    };
  }

  readersOf(name: string): ReadonlySet<Subject> | undefined {
    return this.#readers.get(name);
  }

  /** Without arguments, everything may have changed. */
  change(subjects: Iterable<Subject> = this.#subjects.values(), tables?: readonly string[]): void {
    const change = { tables, heardAtMs: performance.now() };
    for (const { followers } of subjects) for (const follower of followers) follower.changed(change);
  }

  unreachable(): void {
    for (const { followers } of this.#subjects.values())
      for (const follower of followers) follower.unreachable();
    this.change();
  }

  /** To be called when a hold has begun or ended. */
  applyHolds(): void {
    for (const subject of this.#subjects.values()) {
      if (subject.isHeld === subject.sources.tables.some(this.isHeld)) continue;
      subject.isHeld = !subject.isHeld;
      for (const follower of subject.followers) follower.held(subject.isHeld);
      if (!subject.isHeld) this.change([subject]);
    }
  }

  /** To be called when a subject's sources have been traced again. */
  reindex(): void {
    this.#readers = new Map();
    for (const subject of this.#subjects.values()) {
      for (const name of subject.sources.tables.flatMap(namesOf)) {
        this.#readers.set(name, (this.#readers.get(name) ?? new Set<Subject>()).add(subject));
      }
    }
    this.applyHolds();
  }

  #keyOf(sources: Sources): string {
    const key = this.#keys.get(sources) ?? JSON.stringify(sources.statements);
    this.#keys.set(sources, key);
    return key;
  }

  #subjectOf(sources: Sources): Subject {
    const key = this.#keyOf(sources);
    const subject = this.#subjects.get(key) ?? {
      declared: sources,
      sources,
      followers: new Set<Follower>(),
      isAnnounced: false,
      isHeld: false,
    };
    this.#subjects.set(key, subject);
    return subject;
  }
}
