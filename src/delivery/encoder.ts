import type { ExecutionResult, GraphQLError } from 'graphql';
import { ClientError } from '../errors.ts';
import type { Liveness, Update } from '../live/mailbox.ts';
import type { Settings } from '../settings.ts';
import { tooLargeError } from './answer.ts';
import { formatError, Message } from './message.ts';
import { OutOfRoom } from './projection.ts';
import type { Selection } from './selections.ts';

/** Clients choose the selections, so the messages that are remembered may take this share of `memoryBytes`. */
const REMEMBERED_SHARE = 1 / 8;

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

/** Makes each update's message once per selection. Its methods throw `RESULT_TOO_LARGE` past the limit. */
export class Encoder {
  readonly #short = new Map<Selection, { update: Update; message: Message }>();
  /** Finding that a message is too large takes as long as making one, so that is remembered too. */
  #long = new WeakMap<Selection, WeakMap<Update, Message | ClientError>>();
  #longBytes = 0;

  constructor(
    private readonly settings: Settings,
    private readonly mask: (error: unknown) => GraphQLError,
  ) {}

  /** `execute` runs graphql-js, for the rare result with field errors, whose wording and placing are its business. */
  encode(selection: Selection, update: Update, execute: (update: Update) => ExecutionResult): Message {
    const projected = this.project(selection, update);
    if (projected) return projected;
    try {
      const result = execute(update);
      return this.#remember(
        selection,
        update,
        Message.of({ ...result, errors: result.errors?.map(this.mask) }),
      );
    } catch (error) {
      const isTooLarge = (error as GraphQLError).extensions?.code === 'RESULT_TOO_LARGE';
      throw isTooLarge ? this.#refuse(selection, update) : error;
    }
  }

  /** The message, if it is known or can be made without field errors. */
  project(selection: Selection, update: Update): Message | undefined {
    const short = this.#short.get(selection);
    if (short?.update === update) return short.message;
    const known = this.#long.get(selection)?.get(update);
    if (known instanceof ClientError) throw known;
    if (known || update.error) return known;
    const { maxResultBytes } = this.settings;
    const { source, name, project } = selection;
    let json: string;
    try {
      json = project(update[source.part], maxResultBytes);
      // A character takes up to three bytes.
      if (json.length * 3 > maxResultBytes && Buffer.byteLength(json) > maxResultBytes) throw new OutOfRoom();
    } catch (error) {
      if (error instanceof OutOfRoom) throw this.#refuse(selection, update);
      return undefined;
    }
    const { live, rowErrors } = update;
    const errors = rowErrors?.length ? rowErrors.map(this.mask).map(formatError) : undefined;
    const start = errors ? `{"errors":${JSON.stringify(errors)},` : '{';
    const text = `${start}"data":{"${name}":${json}}${live ? liveJson(live) : ''}}`;
    return this.#remember(selection, update, new Message(text, { errors, extensions: live && { live } }));
  }

  #refuse(selection: Selection, update: Update): ClientError {
    const error = tooLargeError(this.settings);
    this.#keep(selection, update, error, 1024);
    return error;
  }

  #remember(selection: Selection, update: Update, message: Message): Message {
    if (message.json.length > SHORT_CHARACTERS) {
      this.#keep(selection, update, message, message.memoryBytes);
    } else {
      if (this.#short.size === 0) setTimeout(() => this.#short.clear(), SHORT_MS).unref();
      this.#short.set(selection, { update, message });
    }
    return message;
  }

  #keep(selection: Selection, update: Update, outcome: Message | ClientError, bytes: number): void {
    this.#longBytes += bytes;
    if (this.#longBytes > this.settings.memoryBytes * REMEMBERED_SHARE) {
      this.#long = new WeakMap();
      this.#longBytes = bytes;
    }
    this.#long.getOrInsert(selection, new WeakMap()).set(update, outcome);
  }
}
