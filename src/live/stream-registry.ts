import { ClientError } from '../errors.ts';
import type { QueryPlan } from '../plans/plan.ts';
import type { ViewStatus } from './monitor.ts';

/** A view or a feed. */
interface Stream {
  status(): ViewStatus;
  close(error: ClientError): void;
}

/** The streams of a schema that is about to be served. They cost nothing until someone subscribes. */
export interface Prepared<S> {
  readonly byName: ReadonlyMap<string, S>;
  /** Makes these the running ones, and ends the subscriptions of those that they replace. */
  commit(): void;
}

/** The views, or the feeds, that are being served. */
export class StreamRegistry<Plan extends QueryPlan, S extends Stream> {
  #byFingerprint = new Map<string, S>();

  find(fingerprint: string): S | undefined {
    return this.#byFingerprint.get(fingerprint);
  }

  statuses(): ViewStatus[] {
    return [...this.#byFingerprint.values()].map((stream) => stream.status());
  }

  /** Whatever is unchanged is taken over with its subscribers. */
  prepare(plans: readonly Plan[], create: (plan: Plan) => S): Prepared<S> {
    const next = new Map(
      plans.map((plan) => [plan.fingerprint, this.find(plan.fingerprint) ?? create(plan)]),
    );
    return {
      byName: new Map(
        plans.map(({ definition, fingerprint }) => [definition.name, next.get(fingerprint) as S]),
      ),
      commit: () => this.#replace(next, 'The field was changed in the schema. Subscribe again.'),
    };
  }

  close(): void {
    this.#replace(new Map(), 'The gateway is shutting down.');
  }

  #replace(next: Map<string, S>, message: string): void {
    const error = new ClientError('UNAVAILABLE', message, { retryAfterMs: 0 });
    for (const [fingerprint, stream] of this.#byFingerprint) if (!next.has(fingerprint)) stream.close(error);
    this.#byFingerprint = next;
  }
}
