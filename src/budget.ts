import { ClientError } from './errors.ts';
import type { Settings } from './settings.ts';

/** The last quarter of the process's budget is only for clients that hold less than this share of it. */
const MODEST_SHARE = 1 / 1000;
const RETRY_AFTER_MS = 5000;

/**
 * A further budget of a client's, as large as its own. These are for memory that soon passes, and that a client
 * needs even when its subscriptions have used up its own budget:
 *
 * - `incoming`: input that is not yet an operation. Without it, a client could not even end its operations.
 * - `loading`: the rows of a refresh, until they are a result.
 * - `answers`: answers until they are sent. Without it, a client could not read the result that it pays for.
 * - `inserts`: rows that wait for ClickHouse, whose request alone may have used up the client's own.
 */
export function accountOf(clientId: string, purpose: 'incoming' | 'loading' | 'answers' | 'inserts'): string {
  return `${purpose} ${clientId}`;
}

/** Memory that is kept for one client. */
export interface Charge {
  /** Throws as `Budget.charge` does if the charge grows, and then leaves it as it was. */
  resize(bytes: number): void;
  /**
   * For one thing that a limit of its own bounds, such as a result: its present size does not count against its next.
   * Gives the refusal instead of throwing it.
   */
  replace(bytes: number): ClientError | undefined;
  /** Safe to call twice. */
  release(): void;
}

/**
 * Counts the heap that clients make the gateway keep, for each client and for the process.
 *
 * A client that is below its limit is granted any one amount, so the largest request or result that the other
 * limits allow can always be served. From then on it is refused until it has given some back.
 */
export class Budget {
  readonly #limits: Pick<Settings, 'memoryBytes' | 'clientBytes'>;
  readonly #bytesByClient = new Map<string, number>();
  #bytes = 0;

  constructor(limits: Pick<Settings, 'memoryBytes' | 'clientBytes'>) {
    this.#limits = limits;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Why this client may not make the gateway keep more, if it may not. Ask before starting work for it. */
  refusal(clientId: string, exceptBytes = 0): ClientError | undefined {
    const { memoryBytes, clientBytes } = this.#limits;
    const own = (this.#bytesByClient.get(clientId) ?? 0) - exceptBytes;
    if (own >= clientBytes) {
      const message = `One client may use at most ${clientBytes} bytes of the gateway's memory. End some of your operations.`;
      return new ClientError('RATE_LIMITED', message, { retryAfterMs: RETRY_AFTER_MS });
    }
    if (this.#bytes - exceptBytes < (own < memoryBytes * MODEST_SHARE ? memoryBytes : memoryBytes * 0.75))
      return undefined;
    return new ClientError('UNAVAILABLE', 'The gateway is short of memory.', {
      retryAfterMs: RETRY_AFTER_MS,
    });
  }

  /** Throws `RATE_LIMITED` if the client has used up its budget, and `UNAVAILABLE` if the process has. */
  charge(clientId: string, bytes: number): Charge {
    const charge = new OpenCharge(this, clientId);
    charge.resize(bytes);
    return charge;
  }

  /** Counts memory that is in use already, and so cannot be refused. A negative amount gives it back. */
  add(clientId: string, bytes: number): void {
    const own = (this.#bytesByClient.get(clientId) ?? 0) + bytes;
    if (own > 0) this.#bytesByClient.set(clientId, own);
    else this.#bytesByClient.delete(clientId);
    this.#bytes += bytes;
  }
}

/** A class, as there are several for each subscriber and closures would take more memory. */
class OpenCharge implements Charge {
  #bytes = 0;
  #isReleased = false;

  constructor(
    private readonly budget: Budget,
    private readonly clientId: string,
  ) {}

  resize(bytes: number): void {
    const refusal = this.#change(bytes, 0);
    if (refusal) throw refusal;
  }

  replace(bytes: number): ClientError | undefined {
    return this.#change(bytes, this.#bytes);
  }

  release(): void {
    this.resize(0);
    this.#isReleased = true;
  }

  #change(bytes: number, exceptBytes: number): ClientError | undefined {
    const growth = Math.ceil(bytes) - this.#bytes;
    if (growth === 0 || this.#isReleased) return undefined;
    const refusal = growth > 0 ? this.budget.refusal(this.clientId, exceptBytes) : undefined;
    if (refusal) return refusal;
    this.budget.add(this.clientId, growth);
    this.#bytes += growth;
    return undefined;
  }
}
