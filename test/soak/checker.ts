import { isDeepStrictEqual } from 'node:util';
import { applyUpdate } from '../../src/client/index.ts';
import { eventOf, lastOf, TENANTS, TRUTH } from './ledger.ts';

export type Kind = keyof typeof TRUTH | 'events';
export interface Violation {
  promise: number;
  message: string;
}

/** For each promise, so that one that is broken over and over cannot hide another. */
const MOST_VIOLATIONS = 50;

/** Gathers violations, and knows which writes have been acknowledged, and when. */
export class Checker {
  readonly violations: Violation[] = [];
  /** By write number, less one. */
  readonly acknowledgedAtMs: number[] = [];
  messages = 0;

  get acknowledged() {
    return this.acknowledgedAtMs.length;
  }

  require(promise: number, holds: boolean, describe: () => string) {
    if (holds) return;
    const known = this.violations.filter((violation) => violation.promise === promise);
    if (known.length < MOST_VIOLATIONS) this.violations.push({ promise, message: describe() });
  }
}

/** One subscriber's history, across its reconnects. Each message is checked as it comes. */
export class History {
  /** The last write that it has. */
  upTo = 0;
  isStale = false;
  /** It has had an answer since it connected. */
  isAnswered = false;
  cursor: string | undefined;
  #version = 0;
  #previous: unknown;
  #rows;
  #rowIds = new Set<number>();
  #sentIds = new Set<number>();

  constructor(
    private readonly checker: Checker,
    readonly kind: Kind,
    readonly tenant: number,
  ) {}

  get #isForTenant() {
    return ['mine', 'own', 'events'].includes(this.kind);
  }

  reconnected() {
    this.isAnswered = false;
    this.#version = 0;
    this.#previous = this.#rows = undefined;
    this.#sentIds.clear();
  }

  /** The first acknowledged write that it should have and has not. */
  get missing(): number | undefined {
    const next = this.#isForTenant ? lastOf(this.tenant, this.upTo + TENANTS) : this.upTo + 1;
    return next <= this.checker.acknowledged ? next : undefined;
  }

  take({ data, errors, extensions }) {
    this.checker.messages++;
    if (errors) {
      this.isStale = true;
      const isExpected = errors.every((error) =>
        ['UNAVAILABLE', 'QUERY_FAILED'].includes(error.extensions?.code),
      );
      this.#require(8, isExpected && !/SELECT|DB::/.test(JSON.stringify(errors)), 'got the error', errors);
      return;
    }
    this.isAnswered = true;
    if (this.kind === 'events') this.#takeRows(data.value);
    else if (this.kind === 'regions') this.#takeDiff(data.value);
    else this.#takeResult(data.value, extensions.live);
  }

  #takeDiff(update) {
    try {
      this.#rows = applyUpdate(this.#rows, update, ['region']);
      this.#takeResult(this.#rows.rows, update);
    } catch {
      this.#require(2, false, 'got a diff that does not follow what it holds', update);
    }
  }

  #takeResult(value, { version, stale }) {
    const upTo = Math.max(0, ...[value].flat().map((row) => row?.last ?? 0));
    const isOthers = this.#isForTenant && upTo !== lastOf(this.tenant, upTo);
    const isTrue = isDeepStrictEqual(value, TRUTH[this.kind](upTo, this.tenant));
    this.#require(
      isOthers ? 8 : 9,
      isTrue && upTo <= this.checker.acknowledged + 1,
      'got what was never true',
      value,
    );
    const isLater = version > this.#version && (this.#previous === undefined || upTo >= this.upTo);
    this.#require(2, isLater, `went from version ${this.#version} at write ${this.upTo} to`, {
      version,
      upTo,
    });
    this.#require(3, !isDeepStrictEqual(this.#previous, [value, stale]), 'got the same twice', value);
    this.#previous = [value, stale];
    this.#version = version;
    this.upTo = upTo;
    this.isStale = stale;
  }

  /** A feed starts with the tenant's last row, and owes every row after it. Only a resume may repeat one. */
  #takeRows({ cursor, data }) {
    for (const { id, amount } of data) {
      this.#require(8, eventOf(id).tenant === this.tenant, "got another tenant's row", id);
      this.#require(9, eventOf(id).amount === amount, 'got an altered row', { id, amount });
      this.#require(3, !this.#sentIds.has(id), 'got a row twice', id);
      this.#sentIds.add(id);
      this.#rowIds.add(id);
      if (this.upTo === 0) this.upTo = id;
      while (this.#rowIds.has(this.upTo + TENANTS)) this.upTo += TENANTS;
    }
    this.cursor = cursor;
    this.isStale = false;
  }

  #require(promise: number, holds: boolean, what: string, evidence: unknown) {
    const describe = () =>
      `a subscriber of ${this.kind}, tenant ${this.tenant}, ${what}: ${JSON.stringify(evidence)}`;
    this.checker.require(promise, holds, describe);
  }
}
