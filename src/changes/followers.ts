import { isDeepStrictEqual } from 'node:util';
import type { Read } from '../analysis/footprint.ts';
import { readsOf, type Sources } from '../analysis/sources.ts';
import { namesOf } from '../analysis/table-names.ts';
import { digest } from '../digest.ts';
import type { Follower, NewRows } from './follower.ts';
import { noteNewRows, type Subject } from './subject.ts';

/** Who reads which table: turns news about tables into calls to followers. */
export class Followers {
  /** By a hash of their statements, as a reload brings the same sources in new objects. */
  readonly #subjects = new Map<string, Subject>();
  readonly #ids = new WeakMap<Sources, string>();
  /** The ids of the subjects that a spot check has found to miss changes. */
  readonly #distrusted = new Set<string>();
  /** By both names of each table: the subjects, each with the reads that an insert into that table reaches. */
  #readers = new Map<string, Map<Subject, Read[]>>();
  #storedReads = new Map<string, Read>();
  #tracked: readonly Subject[] = [];
  /** How many follow now. */
  count = 0;

  /** `onFollow` is called when a subject gets its first follower. */
  constructor(
    private readonly isWatched: boolean,
    private readonly isHeld: (table: string) => boolean,
    private readonly onFollow: () => void,
  ) {}

  get subjects(): Subject[] {
    return [...this.#subjects.values()];
  }

  get tables(): string[] {
    return [...new Set(this.subjects.flatMap(({ sources }) => sources.tables))];
  }

  /** Makes these the schema's sources. Others stay only while they are kept or followed. */
  track(all: readonly Sources[]): void {
    const kept = new Map(all.map((sources) => [this.#findOrAdd(sources), sources]));
    for (const subject of kept.keys()) subject.keepers++;
    for (const subject of this.#tracked) subject.keepers--;
    this.#tracked = [...kept.keys()];
    for (const subject of this.#subjects.values()) this.#dropIfUnused(subject);
    this.retraced(kept);
  }

  /** Keeps sources known and traced, until the function that it gives is called. */
  retain(sources: Sources): () => void {
    const subject = this.subjectOf(sources);
    subject.keepers++;
    return () => {
      subject.keepers--;
      if (this.#dropIfUnused(subject)) this.#reindex();
    };
  }

  subjectOf(sources: Sources): Subject {
    const isNew = !this.#subjects.has(this.#idOf(sources));
    const subject = this.#findOrAdd(sources);
    if (isNew) this.#reindex();
    return subject;
  }

  follow(sources: Sources, follower: Follower): () => void {
    const subject = this.subjectOf(sources);
    subject.followers.add(follower);
    this.count++;
    if (subject.followers.size === 1) this.onFollow();
    follower.traced(subject.sources);
    if (subject.isHeld) follower.held(true);
    return () => {
      if (subject.followers.delete(follower)) this.count--;
    };
  }

  readersOf(name: string): ReadonlyMap<Subject, readonly Read[]> | undefined {
    return this.#readers.get(name);
  }

  /** Any one read of this table, if it is a MergeTree table in some footprint. */
  storedReadOf(table: string): Read | undefined {
    return this.#storedReads.get(table);
  }

  /** Without an argument, everything may have changed. */
  change(subjects: Iterable<Subject> = this.#subjects.values()): void {
    const change = { heardAtMs: performance.now() };
    for (const { followers } of subjects) for (const follower of followers) follower.changed(change);
  }

  /** Tells those who read the table, but for the subjects in `except`. */
  addRows(rows: NewRows, except: ReadonlySet<Subject>): void {
    const change = { heardAtMs: performance.now() };
    for (const subject of this.readersOf(rows.table)?.keys() ?? []) {
      if (except.has(subject) || !readsOf(subject.sources).some(({ table }) => table === rows.table))
        continue;
      const verdicts = [...subject.followers].map((follower) => follower.gotRows(rows, change));
      noteNewRows(subject, verdicts.length > 0 && verdicts.every(Boolean));
    }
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
      if (subject.isHeld) for (const onHold of subject.onHold) onHold();
      else this.change([subject]);
    }
  }

  /** Gives some subjects the sources that they have now. */
  retraced(all: ReadonlyMap<Subject, Sources>): void {
    const changed: Subject[] = [];
    for (const [subject, traced] of all) {
      const sources = this.#usable(subject.id, traced);
      subject.traced = traced;
      if (isDeepStrictEqual(sources, subject.sources)) continue;
      subject.sources = sources;
      for (const follower of subject.followers) follower.traced(sources);
      changed.push(subject);
    }
    this.#reindex();
    this.change(changed);
  }

  stopSkipping(id: string): void {
    const subject = this.#subjects.get(id);
    if (!subject) return;
    this.#distrusted.add(id);
    this.retraced(new Map([[subject, subject.traced]]));
  }

  #dropIfUnused({ id, keepers, followers, onHold }: Subject): boolean {
    return keepers + followers.size + onHold.size === 0 && this.#subjects.delete(id);
  }

  #usable(id: string, sources: Sources): Sources {
    if (!this.isWatched) return { ...sources, footprint: 'the watcher is off' };
    return this.#distrusted.has(id) ? { ...sources, footprint: 'it has failed a spot check' } : sources;
  }

  #reindex(): void {
    this.#readers = new Map();
    for (const subject of this.#subjects.values()) {
      for (const name of subject.sources.tables.flatMap(namesOf)) {
        const fed = readsOf(subject.sources).filter(({ writers }) => writers.flatMap(namesOf).includes(name));
        this.#readers.getOrInsert(name, new Map()).set(subject, fed);
      }
    }
    const stored = this.subjects.flatMap(({ sources }) => readsOf(sources)).filter(({ storage }) => storage);
    this.#storedReads = new Map(stored.map((read) => [read.table, read]));
    this.applyHolds();
  }

  #idOf(sources: Sources): string {
    return this.#ids.getOrInsertComputed(sources, () => digest(sources.statements));
  }

  #findOrAdd(traced: Sources): Subject {
    const id = this.#idOf(traced);
    return this.#subjects.getOrInsertComputed(id, () => ({
      id,
      traced,
      sources: this.#usable(id, traced),
      followers: new Set<Follower>(),
      keepers: 0,
      onHold: new Set<() => void>(),
      announcedAtMs: Number.NEGATIVE_INFINITY,
      isUnconfirmed: false,
      isHeld: false,
      blindChanges: 0,
      nextBlindChanges: 0,
    }));
  }
}
