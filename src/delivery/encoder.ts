import type { ExecutionResult } from 'graphql';
import type { Liveness, Update } from './mailbox.ts';
import { Message } from './message.ts';
import type { Selection } from './selections.ts';

/** Clients choose the selections, so what is remembered for them needs a bound. */
const REMEMBERED_CHARACTERS = 64 * 2 ** 20;

/**
 * A shorter message is kept only until its selection's next, which is long enough for its audience. With a
 * result for each of thousands of subscribers, keeping them all costs the collector more than making them.
 */
const SHORT_CHARACTERS = 400;
/** And for no longer than this, as it keeps its whole result alive. */
const SHORT_MS = 1000;

function liveJson({ version, stale, asOf }: Liveness): string {
  const numbered = version === undefined ? '' : `"version":${version},`;
  return `,"extensions":{"live":{${numbered}"stale":${stale},"asOf":"${asOf}"}}`;
}

/** Makes each update's message once per selection. */
export class Encoder {
  readonly #short = new Map<Selection, { update: Update; message: Message }>();
  #long = new WeakMap<Selection, WeakMap<Update, Message>>();
  #characters = 0;

  /** `execute` runs graphql-js, for the rare result with errors, whose wording and placing are its business. */
  encode(selection: Selection, update: Update, execute: (update: Update) => ExecutionResult): Message {
    return this.project(selection, update) ?? this.#remember(selection, update, Message.of(execute(update)));
  }

  /** The message, if it is known or can be made without errors. */
  project(selection: Selection, update: Update): Message | undefined {
    const short = this.#short.get(selection);
    const known = short?.update === update ? short.message : this.#long.get(selection)?.get(update);
    if (known || update.error || update.rowErrors?.length) return known;
    const { role, name, project } = selection;
    let json: string;
    try {
      json = project(role.kind === 'query' ? update.data : update[role.part]);
    } catch {
      return undefined;
    }
    const message = new Message(`{"data":{"${name}":${json}}${update.live ? liveJson(update.live) : ''}}`);
    return this.#remember(selection, update, message);
  }

  #remember(selection: Selection, update: Update, message: Message): Message {
    if (message.json.length <= SHORT_CHARACTERS) {
      if (this.#short.size === 0) setTimeout(() => this.#short.clear(), SHORT_MS).unref();
      this.#short.set(selection, { update, message });
      return message;
    }
    this.#characters += message.json.length;
    if (this.#characters > REMEMBERED_CHARACTERS) {
      this.#long = new WeakMap();
      this.#characters = 0;
    }
    this.#long.set(selection, (this.#long.get(selection) ?? new WeakMap()).set(update, message));
    return message;
  }
}
