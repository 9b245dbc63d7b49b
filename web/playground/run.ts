import type { GraphQLSchema } from 'graphql';
import { type Result, type State, type Store, watchFeed, watchLive } from 'livehouse/client';
import { openSocket, post } from './gateway.ts';
import { type Operation, operationAt } from './operation.ts';
import { isTime, type Row, singleRowOf } from './tables.ts';
import type { Texts } from './use-tabs.ts';

const KEPT_MESSAGES = 100;
const KEPT_BYTES = 20_000;
const KEPT_POINTS = 200;

export interface Message {
  readonly number: number;
  readonly at: Date;
  readonly bytes: number;
  /** Its start, if it is long. */
  readonly json: string;
}

/** All that the result pane shows of a run. */
export interface Progress extends Omit<State<unknown>, 'connection'> {
  readonly operation?: Operation;
  readonly connection: State<unknown>['connection'] | 'waiting' | 'answered' | 'stopped';
  /** The latest first. */
  readonly messages: readonly Message[];
  /** The values that a result without a list has had, to be drawn over time. */
  readonly history: readonly Row[];
}

function parseObject(text: string, what: string): Record<string, string> {
  try {
    const parsed = JSON.parse(text.trim() || '{}');
    if (parsed instanceof Object && !Array.isArray(parsed)) return parsed;
    throw new TypeError('Write them between { and }.');
  } catch (error) {
    throw new Error(`The ${what} are not a JSON object: ${(error as Error).message}`);
  }
}

/** The schema does not say what tells a feed's rows apart. Equal rows without a time may well be different ones. */
function keyOf(row: Row): unknown {
  return Object.values(row).some(isTime) ? row : Math.random();
}

/** One tab's operation, from a press of Run. It goes on while other tabs are shown. */
export class Run {
  progress: Progress = {
    data: undefined,
    stale: false,
    errors: [],
    connection: 'waiting',
    messages: [],
    history: [],
  };
  readonly #listeners = new Set<() => void>();
  #stop: (() => void) | undefined;

  constructor(
    private readonly texts: Texts,
    private readonly cursor: number,
    private readonly schema: GraphQLSchema | undefined,
  ) {
    try {
      const operation = operationAt(texts.query, cursor, schema);
      const variables = parseObject(texts.variables, 'variables');
      const headers = new Headers(parseObject(texts.headers, 'headers'));
      this.#update({ operation });
      if (operation.kind === 'view' || operation.kind === 'feed') this.#watch(operation, variables, headers);
      else this.#ask(operation, variables, headers);
    } catch (error) {
      this.#update({ connection: 'closed', errors: [{ message: (error as Error).message }] });
    }
  }

  get isRunning(): boolean {
    return !['closed', 'answered', 'stopped'].includes(this.progress.connection);
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  stop(): void {
    this.#stop?.();
    if (this.isRunning) this.#update({ connection: 'stopped', stale: true });
  }

  /** For a new token. Only a subscription that is running starts again: a mutation must not be sent twice. */
  renewed(): Run {
    if (!this.isRunning || this.progress.connection === 'waiting') return this;
    this.stop();
    return new Run(this.texts, this.cursor, this.schema);
  }

  #watch(
    { name: operationName, kind, canResume }: Operation,
    variables: Record<string, unknown>,
    headers: Headers,
  ): void {
    const { query } = this.texts;
    const socket = openSocket(headers);
    const options = { variables, operationName, onMessage: (result: Result) => this.#log(result) };
    const store: Store<unknown> =
      kind === 'view'
        ? watchLive(socket, query, options)
        : watchFeed(socket, query, canResume ? { ...options, key: keyOf } : { ...options, resume: false });
    this.#stop = store.subscribe((state) => {
      const point = state.data !== this.progress.data && singleRowOf(state.data);
      const { history } = this.progress;
      this.#update({
        ...state,
        history: point
          ? [...history.slice(1 - KEPT_POINTS), { time: new Date().toISOString(), ...point }]
          : history,
      });
    });
  }

  #ask({ name: operationName }: Operation, variables: object, headers: Headers): void {
    const stopped = new AbortController();
    this.#stop = () => stopped.abort();
    void post({ query: this.texts.query, variables, operationName }, headers, stopped.signal).then(
      (result) => {
        if (stopped.signal.aborted) return;
        const stale = (result.extensions as { live?: { stale: boolean } })?.live?.stale ?? false;
        this.#log(result);
        this.#update({
          data: result.data ?? undefined,
          errors: result.errors ?? [],
          stale,
          connection: 'answered',
        });
      },
    );
  }

  #log(result: Result): void {
    const { messages } = this.progress;
    const bytes = new TextEncoder().encode(JSON.stringify(result));
    // Decoded anew, as a slice of the text would keep all of it alive.
    const json = new TextDecoder().decode(bytes.subarray(0, KEPT_BYTES));
    const message = { number: (messages[0]?.number ?? 0) + 1, at: new Date(), bytes: bytes.length, json };
    this.#update({ messages: [message, ...messages.slice(0, KEPT_MESSAGES - 1)] });
  }

  #update(changes: Partial<Progress>): void {
    this.progress = { ...this.progress, ...changes };
    for (const listener of this.#listeners) listener();
  }
}
