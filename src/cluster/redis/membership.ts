import { BEAT_MS, PATIENCE_BEATS } from './connection.ts';

/** A node that falls silent may only be cut off from Redis. Its share of the cap is kept free for this long. */
const MEMORY_BEATS = 60_000 / BEAT_MS;

/** The other nodes, as far as this one knows. It stands still while the connection is down. */
export class Membership {
  readonly #silentBeats = new Map<string, number>();

  /** `onGone` is called when a node leaves or falls silent. */
  constructor(private readonly onGone: (node: string) => void) {}

  get alive(): string[] {
    return [...this.#silentBeats].flatMap(([node, beats]) => (beats < PATIENCE_BEATS ? node : []));
  }

  /** How many others may be running queries: those alive, and those that fell silent lately. */
  get known(): number {
    return this.#silentBeats.size;
  }

  heard(node: string): void {
    this.#silentBeats.set(node, 0);
  }

  left(node: string): void {
    this.#silentBeats.delete(node);
    this.onGone(node);
  }

  beat(): void {
    for (const [node, beats] of this.#silentBeats) {
      if (beats < MEMORY_BEATS) this.#silentBeats.set(node, beats + 1);
      else this.#silentBeats.delete(node);
      if (beats + 1 === PATIENCE_BEATS) this.onGone(node);
    }
  }

  /** After a gap, no node counts as alive until it is heard again. */
  markAllSilent(): void {
    for (const node of this.#silentBeats.keys()) this.#silentBeats.set(node, PATIENCE_BEATS);
  }
}
