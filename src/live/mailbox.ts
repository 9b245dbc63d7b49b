import { ClientError } from '../errors.ts';

/** What `extensions.live` says about a result. */
export interface Liveness {
  /** A feed has none. */
  readonly version?: number;
  readonly stale: boolean;
  readonly asOf: string;
}

/**
 * One message's worth of news, before any selection is applied. Hand the same object to every subscriber
 * who should get the same news: it is executed and encoded once per selection.
 */
export interface Update {
  /** The value of field `v`. */
  readonly data?: unknown;
  /** The value of field `vUpdates`. */
  readonly envelope?: object;
  readonly live?: Liveness;
  /** The length of a view's result as JSON. */
  readonly bytes?: number;
  /** Sent as `errors` beside the value: one for each row that was left out of it. */
  readonly rowErrors?: readonly ClientError[];
  /** Sent as `errors` instead of a value. The subscription stays open. */
  readonly error?: ClientError;
}

/** A reload has replaced the view or feed. Its operations start again on the new schema, so clients rarely see this. */
export class Replaced extends ClientError {
  constructor() {
    super('UNAVAILABLE', 'The schema is being reloaded.', { retryAfterMs: 0 });
  }
}

/** One subscription to a view or feed, as its mailbox sees it. */
export interface UpdateSource {
  /** What this subscriber should get next, if anything. Called only when it can be sent at once. */
  take(): Update | undefined;
  /** Called once, when the subscription ends. */
  leave(): void;
}

/**
 * Where a subscriber pulls its updates. It stores none: it asks its source at the moment of reading, so a
 * slow reader costs no memory and gets what is newest then.
 */
export class Mailbox {
  /** Set by the one reader, to learn that `take` may have something or that the mailbox has closed. */
  onWake: (() => void) | undefined;
  /** Why the subscription was ended from our side. */
  failure: ClientError | undefined;
  /** Whether the client knows that what it has is stale. A reload carries this over to the next mailbox. */
  isStale = false;
  #source: UpdateSource | undefined;

  constructor(source: UpdateSource) {
    this.#source = source;
  }

  get closed(): boolean {
    return this.#source === undefined;
  }

  take(): Update | undefined {
    const update = this.#source?.take();
    // That there is no newer result for now, the client knows already.
    if (this.isStale && update?.error?.code === 'UNAVAILABLE') return undefined;
    if (update?.live) this.isStale = update.live.stale;
    return update;
  }

  /** Says that the source may have news. Cheap, and safe to call when it has none. */
  wake(): void {
    this.onWake?.();
  }

  /** Ends the subscription, with an error for the client if one is given. Safe to call twice. */
  close(failure?: ClientError): void {
    const source = this.#source;
    if (!source) return;
    this.#source = undefined;
    this.failure = failure;
    source.leave();
    this.wake();
  }
}
