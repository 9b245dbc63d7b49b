import type { Definition } from '../catalog/definitions.ts';
import { ClientError } from '../errors.ts';
import { fieldFingerprintOf } from '../plans/reach.ts';
import { Replaced } from './mailbox.ts';
import type { Stream } from './variants.ts';

interface Field<S> extends Stream {
  find(fingerprint: string): S | undefined;
}

/** The streams of a schema that is about to be served. They cost nothing until someone subscribes. */
export interface Prepared<F> {
  readonly byName: ReadonlyMap<string, F>;
  /** Makes these the running ones, and closes those that they replace. */
  commit(): void;
}

/** The views, the boards or the feeds that are being served. */
export class StreamRegistry<S, F extends Field<S>> {
  byName: ReadonlyMap<string, F> = new Map();
  #byFingerprint = new Map<string, F>();

  /** By the fingerprint of a variant. */
  find(fingerprint: string): S | undefined {
    return this.#byFingerprint.get(fieldFingerprintOf(fingerprint))?.find(fingerprint);
  }

  /** Whatever is unchanged is taken over with its subscribers. */
  prepare<Plan extends { readonly definition: Definition; readonly fingerprint: string }>(
    plans: readonly Plan[],
    create: (plan: Plan) => F,
  ): Prepared<F> {
    const next = new Map(
      plans.map((plan) => [plan.fingerprint, this.#byFingerprint.get(plan.fingerprint) ?? create(plan)]),
    );
    const byName = new Map(
      plans.map(({ definition, fingerprint }) => [definition.name, next.get(fingerprint) as F]),
    );
    return { byName, commit: () => this.#replace(next, byName, new Replaced()) };
  }

  close(): void {
    const error = new ClientError('UNAVAILABLE', 'The gateway is shutting down.', { retryAfterMs: 0 });
    this.#replace(new Map(), new Map(), error);
  }

  #replace(next: Map<string, F>, byName: ReadonlyMap<string, F>, error: ClientError): void {
    for (const [fingerprint, field] of this.#byFingerprint) if (!next.has(fingerprint)) field.close(error);
    this.#byFingerprint = next;
    this.byName = byName;
  }
}
