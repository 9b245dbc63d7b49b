import {
  BrokenCircuitError,
  type CircuitBreakerPolicy,
  CircuitState,
  ConsecutiveBreaker,
  circuitBreaker,
  handleWhen,
} from 'cockatiel';
import type { Logger } from 'pino';
import { isFault, Refusal } from '../clickhouse/failures.ts';
import type { Purpose } from './session.ts';

const FAILURES_IN_A_ROW = 5;
const PAUSE_MS = 5000;

/**
 * Pauses a view whose queries keep running out of time or memory. Established work is neither counted nor
 * refused, so a newcomer's expensive arguments never take the view from those who already watch it.
 */
export class ViewBreakers {
  readonly byView = new Map<string, CircuitBreakerPolicy>();
  readonly #log: Logger;

  constructor(log: Logger) {
    this.#log = log;
  }

  async execute<Answer>({ view, established }: Purpose, run: () => Promise<Answer>): Promise<Answer> {
    if (established) return run();
    const breaker = this.byView.get(view) ?? this.#create(view);
    try {
      // Cockatiel would make these wait for the trial query, each in its slot.
      if (breaker.state === CircuitState.HalfOpen) throw new BrokenCircuitError();
      return await breaker.execute(run);
    } catch (error) {
      if (!(error instanceof BrokenCircuitError)) throw error;
      throw new Refusal('view', 'This view is paused, as its queries keep running out of time or memory.', {
        retryAfterMs: PAUSE_MS,
      });
    }
  }

  #create(view: string): CircuitBreakerPolicy {
    const breaker = circuitBreaker(
      handleWhen((error) => isFault(error, 'view') && error.code === 'QUERY_FAILED'),
      { breaker: new ConsecutiveBreaker(FAILURES_IN_A_ROW), halfOpenAfter: PAUSE_MS },
    );
    breaker.onBreak(() => this.#log.warn({ view }, 'the view is paused for new instances'));
    breaker.onReset(() => this.#log.info({ view }, 'the view takes new instances again'));
    this.byView.set(view, breaker);
    return breaker;
  }
}
