import type { Settings } from '../settings.ts';
import { LONGEST_TIMER_MS } from '../units.ts';
import {
  IDLE,
  isLate,
  nextLateMs,
  nextStartMs,
  type Schedule,
  type ScheduleEvent,
  step,
} from './schedule.ts';

export interface Scheduled {
  /** It must apply `started` before it returns, and `finished` or `cancelled` in the end. */
  refresh(): void;
  /** A change has waited too long. */
  late(): void;
}

/** Runs a `Schedule` on the real clock. It starts paused, and has no timer while it is. */
export class Scheduler {
  readonly #patienceMs: number;
  #schedule = IDLE;
  #armedForMs: number | undefined;
  #disarm: (() => void) | undefined;

  constructor(
    { queryTimeoutMs }: Settings,
    private readonly scheduled: Scheduled,
  ) {
    this.#patienceMs = queryTimeoutMs / 2;
  }

  get schedule(): Schedule {
    return this.#schedule;
  }

  get isLate(): boolean {
    return isLate(this.#schedule, this.#patienceMs, performance.now());
  }

  get throttledForMs(): number {
    return Math.max(0, this.#schedule.throttledUntilMs - performance.now());
  }

  apply(event: ScheduleEvent): void {
    this.#schedule = step(this.#schedule, event, performance.now());
    this.#arm();
  }

  #arm(): void {
    const atMs = Math.min(nextStartMs(this.#schedule), nextLateMs(this.#schedule, this.#patienceMs));
    if (atMs === this.#armedForMs) return;
    this.#disarm?.();
    this.#armedForMs = atMs;
    if (atMs === Number.POSITIVE_INFINITY) return;
    // Even "at once" waits for this turn's other arrivals and changes, so that they share the query.
    const delayMs = Math.min(Math.ceil(atMs - performance.now()), LONGEST_TIMER_MS);
    this.#disarm =
      delayMs > 0
        ? clearTimeout.bind(null, setTimeout(this.#fire, delayMs))
        : clearImmediate.bind(null, setImmediate(this.#fire));
  }

  readonly #fire = (): void => {
    this.#armedForMs = undefined;
    const nowMs = performance.now();
    if (nowMs >= nextStartMs(this.#schedule)) this.scheduled.refresh();
    else if (nowMs < nextLateMs(this.#schedule, this.#patienceMs)) this.#arm();
    else {
      this.apply({ type: 'late' });
      this.scheduled.late();
    }
  };
}
