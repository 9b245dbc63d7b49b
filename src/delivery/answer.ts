import type { ExecutionResult, GraphQLError } from 'graphql';
import { accountOf, type Charge } from '../budget.ts';
import { ClientError } from '../errors.ts';
import type { Update } from '../live/mailbox.ts';
import type { Services } from '../services.ts';
import type { Settings } from '../settings.ts';
import type { Lifetime } from './lifetime.ts';

/** The executor's time goes by fields and not by bytes. So an answer may have one field for this many bytes of its limit. */
export const BYTES_PER_FIELD = 64;
/** Each error costs a stack trace. An answer with more fails as a whole. */
const MAX_ERRORS = 1000;
/** What the heap holds for each executed field, and for each byte of JSON that is copied. */
const HEAP_PER_FIELD = 100;
const HEAP_PER_COPIED_BYTE = 4;
/** An answer that takes no more than this is covered by its operation's charge. */
const UNCHARGED_BYTES = 8 * 1024;
/** A mutation's answer of up to this many fields is made whatever the budget says. */
const ORDINARY_FIELDS = 1000;

export function tooLargeError({ maxResultBytes }: Settings): ClientError {
  const message = `The answer is too large for the limit of ${maxResultBytes} bytes. Select fewer fields or rows.`;
  return new ClientError('RESULT_TOO_LARGE', message);
}

/**
 * The answer that the GraphQL executor is making for one operation: how large it has grown, and which results
 * it has read. A subscription uses it again for each message.
 */
export class Answer {
  /** Why the answer has been given up. From then on, resolvers give as little as they can. */
  failure: GraphQLError | undefined;
  #updates: Update[] = [];
  #charges: Charge[] = [];
  #ownCharge: Charge | undefined;
  #bytes = 0;
  #fields = 0;
  #errors = 0;
  #heapBytes = 0;

  constructor(
    private readonly services: Services,
    private readonly clientId: string,
    private readonly lifetime: Lifetime,
    private readonly isMutation: boolean,
  ) {}

  /** Notes a result that is about to be copied into the answer. Aliases could otherwise multiply one for free. */
  read(update: Update): void {
    const { maxResultRows, maxResultBytes } = this.services.settings;
    const all = this.#updates;
    all.push(update);
    const views = all.filter(({ bytes }) => bytes !== undefined);
    const rows = views.reduce((sum, { data }) => sum + (Array.isArray(data) ? data.length : 0), 0);
    const bytes = views.reduce((sum, view) => sum + (view.bytes ?? 0), 0);
    if (views.length > 1 && (rows > maxResultRows || bytes > maxResultBytes)) {
      throw new ClientError('RESULT_TOO_LARGE', 'The results in this query are too large together.');
    }
    this.#charge((update.bytes ?? 0) * HEAP_PER_COPIED_BYTE);
    if (this.failure) throw this.failure;
  }

  /** `heapBytes` is what the executor keeps for this part beyond the usual. */
  grow(bytes: number, fields: number, heapBytes = 0): void {
    const { maxResultBytes } = this.services.settings;
    this.#bytes += bytes;
    this.#fields += fields;
    if (this.#bytes > maxResultBytes || this.#fields * BYTES_PER_FIELD > maxResultBytes) {
      this.failure ??= tooLargeError(this.services.settings);
    }
    this.#charge(bytes + fields * HEAP_PER_FIELD + heapBytes);
  }

  addError(error: GraphQLError): void {
    if (!this.failure && ++this.#errors > MAX_ERRORS) this.failure = error;
  }

  /**
   * Adds what is known about the results that were read, of which several are as old as the oldest, and starts
   * afresh. Throws if the answer passed its size or its budget, as a subscription must not skip a message.
   */
  finish(executed: ExecutionResult): ExecutionResult {
    const { failure } = this;
    const updates = this.#updates;
    const hasTooManyErrors = this.#errors > MAX_ERRORS;
    this.reset();
    if (failure && hasTooManyErrors) return { errors: [failure], data: null };
    if (failure) throw failure;
    const rowErrors = new Set(updates.flatMap((update) => update.rowErrors ?? []));
    const result =
      rowErrors.size > 0 ? { ...executed, errors: [...(executed.errors ?? []), ...rowErrors] } : executed;
    const all = updates.flatMap(({ live }) => live ?? []);
    const [oldest] = all.toSorted((a, b) => a.asOf.localeCompare(b.asOf));
    if (!oldest) return result;
    const live = { ...oldest, stale: all.some(({ stale }) => stale) };
    return { ...result, extensions: { ...result.extensions, live } };
  }

  /** A charge that lasts until the answer has been made. */
  openCharge(): Charge {
    const charge = this.services.budget.charge(accountOf(this.clientId, 'answers'), 0);
    if (this.lifetime.hasEnded) charge.release();
    else this.#charges.push(charge);
    return charge;
  }

  releaseCharges(): void {
    for (const charge of this.#charges.splice(0)) charge.release();
  }

  reset(): void {
    this.releaseCharges();
    this.failure = this.#ownCharge = undefined;
    this.#updates = [];
    this.#bytes = this.#fields = this.#errors = this.#heapBytes = 0;
  }

  #charge(bytes: number): void {
    this.#heapBytes += bytes;
    if (this.#heapBytes <= UNCHARGED_BYTES || this.failure) return;
    this.#ownCharge ??= this.openCharge();
    const refusal = this.#ownCharge.replace(this.#heapBytes);
    // A refusal would invite a retry of what a mutation has done, so that gets another code, and only when large.
    if (!this.isMutation) this.failure = refusal;
    else if (refusal && this.#fields > ORDINARY_FIELDS) this.failure = tooLargeError(this.services.settings);
  }
}
