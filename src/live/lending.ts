import type { Params } from '../clickhouse/database.ts';
import type { ClientError } from '../errors.ts';
import type { Content } from '../loaders/content.ts';
import type { Member } from '../loaders/loader.ts';
import type { Instance, Listener, Moment } from './instance.ts';

// With several nodes, one of them owns each batch and runs its queries. The others borrow its results.
// To the owner, a borrower is like a client that queries several instances at once. So the owner's instances
// are the only cache, and its groups keep the only schedule.

/** A borrower asks this long before the throttle ends, so that one refresh serves all nodes. */
const LEAD_MS = 250;

/** One group's refresh, as a node asks it of the owner. Plain JSON. */
export interface LoanRequest {
  readonly batchKey: string;
  readonly params: Params;
  /** The group in which the borrower takes the members to be. */
  readonly group: string;
  readonly established: boolean;
  readonly members: readonly RequestedMember[];
}

export interface RequestedMember {
  readonly member: Member;
  /** The instance that gave the borrower's last result. Any other may have an older one, and must run a new query. */
  readonly source: string | undefined;
  /** The borrower is likely to ask for the next result too. */
  readonly isSubscribed: boolean;
}

/** What the owner has of one instance. */
export interface Copy {
  readonly source: string;
  /** The owner's group for it. The borrower moves the instance there, so that a slow one delays no others. */
  readonly group: string;
  /** Undefined if it is in another group than was asked for, and has yet to be refreshed there. */
  readonly outcome: Content | ClientError | undefined;
  readonly asOf: string;
  readonly stale: boolean;
  /** How long it stays good without a change. Null if it is out of date already, but the throttle is long. */
  readonly validForMs: number | null;
}

export interface Loan {
  /** In the order of the request's members. */
  readonly copies: readonly Copy[];
  /** When to ask again at the earliest. */
  readonly throttledForMs: number;
  readonly usualBusyMs: number;
}

/** Gives the owner's results, or undefined if this node is to run the refresh itself. It never rejects. A node alone makes no request. */
export type Borrow = (
  batchKey: string,
  makeRequest: () => LoanRequest,
  signal: AbortSignal,
) => Promise<Loan | undefined>;

/** What a loan needs of the owner's view. */
export interface Lender {
  readonly now: Moment;
  attach(instance: Instance, listener: Listener): void;
  detach(instance: Instance, listener: Listener): void;
}

/** Listens to the instances of a request until each has something to give. Undefined if `signal` aborts first. */
export function awaitCopies(
  request: LoanRequest,
  instances: readonly Instance[],
  { now, attach, detach }: Lender,
  signal: AbortSignal,
): Promise<Loan | undefined> {
  return new Promise((resolve) => {
    const copies: Copy[] = [];
    let missing = instances.length;
    const end = (loan?: Loan): void => {
      resolve(loan);
      for (const [position, borrower] of borrowers.entries())
        detach(instances[position] as Instance, borrower);
    };
    const borrowers = instances.map((instance, position) => {
      const borrower = new Borrower(instance, request.group, instance.momentOf(now), (copy) => {
        if (!copy) return end();
        copies[position] = copy;
        instance.isLent ||= request.members[position]?.isSubscribed === true;
        if (--missing === 0) end(loanOf(request, instances, copies));
      });
      attach(instance, borrower);
      return borrower;
    });
    signal.addEventListener('abort', () => end());
    if (signal.aborted) end();
    else for (const borrower of borrowers) borrower.notify();
  });
}

/** Waits for one instance on a borrower's behalf. */
class Borrower implements Listener {
  readonly clientId = undefined;
  readonly isQuery = true;
  #isDone = false;

  /** `onDone` gets undefined if the view was closed. */
  constructor(
    private readonly instance: Instance,
    private readonly group: string,
    private readonly moment: Moment,
    private readonly onDone: (copy: Copy | undefined) => void,
  ) {}

  notify(): void {
    if (this.#isDone) return;
    const { instance } = this;
    const { group, result, error, expiresAtMs } = instance;
    const isCurrent = instance.covers(this.moment);
    const isThrottled = !instance.isUrgent && group.throttledForMs > LEAD_MS;
    if (!isCurrent && !isThrottled && group.label === this.group) return;
    this.#isDone = true;
    this.onDone({
      source: instance.id,
      group: group.label,
      outcome: isCurrent || isThrottled ? (error ?? result?.facts.content) : undefined,
      asOf: result?.facts.asOf ?? '',
      stale: result?.facts.stale ?? true,
      validForMs: isCurrent ? Math.min(Math.max(0, expiresAtMs - performance.now()), Number.MAX_VALUE) : null,
    });
  }

  close(): void {
    this.onDone(undefined);
  }
}

/** The loan for a request whose instances have all been copied. */
function loanOf({ group }: LoanRequest, instances: readonly Instance[], copies: readonly Copy[]): Loan {
  const asked = instances.find((instance) => instance.group.label === group)?.group;
  const throttledForMs = Math.max(0, (asked?.throttledForMs ?? 0) - LEAD_MS);
  return { copies, throttledForMs, usualBusyMs: asked?.usualBusyMs ?? 0 };
}
