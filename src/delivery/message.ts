import { type ExecutionResult, GraphQLError, type GraphQLFormattedError } from 'graphql';

/** Wraps a result's JSON for one transport. */
export type Framing = (json: string) => string | Buffer;

/** A result without its data. */
export type Summary = { errors?: readonly GraphQLFormattedError[] } & Pick<ExecutionResult, 'extensions'>;

/** An error's message may quote the client's input. Beyond this length, its middle is left out. */
const LONGEST_ERROR = 2000;
/** What keeping a message costs besides its text. */
const OVERHEAD_BYTES = 512;

/** A slice of a string keeps the whole string alive, and this copy of it does not. */
export function copyOf(text: string): string {
  return Buffer.from(text).toString();
}

/** An error as it is sent: without the extensions that only steer Yoga, and of a bounded length. */
export function formatError(error: GraphQLError): GraphQLFormattedError {
  const { extensions: { http: _http, unexpected: _unexpected, ...extensions } = {}, ...fields } =
    error.toJSON();
  const { message } = fields;
  if (message.length > LONGEST_ERROR) {
    const half = LONGEST_ERROR / 2;
    fields.message = copyOf(`${message.slice(0, half)}…${message.slice(-half)}`);
  }
  return { ...fields, extensions };
}

/** The text's UTF-8 bytes, one to a character, to be written as `latin1`. */
export function asBytes(text: string): string {
  return Buffer.byteLength(text) === text.length ? text : Buffer.from(text).toString('latin1');
}

/** A message's bytes in each framing. It is a chain, as most messages have one, and there are very many messages. */
interface Framed<Bytes> {
  readonly framing: Framing;
  readonly bytes: Bytes;
  readonly next: Framed<Bytes> | undefined;
}

function find<Bytes>(framed: Framed<Bytes> | undefined, framing: Framing): Bytes | undefined {
  return framed?.framing === framing ? framed.bytes : framed && find(framed.next, framing);
}

/** A GraphQL result as text. An audience shares one, and with it the bytes of each framing. */
export class Message {
  #buffers: Framed<Buffer> | undefined;
  #strings: Framed<string> | undefined;
  #memoryBytes: number | undefined;

  constructor(
    readonly json: string,
    readonly summary?: Summary,
  ) {}

  static of(result: ExecutionResult): Message {
    if (result instanceof EncodedResult) return result.message;
    const { errors: unformatted, extensions: { http: _http, ...others } = {}, ...rest } = result;
    const errors = unformatted?.map(formatError);
    const extensions = Object.keys(others).length > 0 ? others : undefined;
    return new Message(JSON.stringify({ errors, ...rest, extensions }), { errors, extensions });
  }

  /** Whether it is worth counting on its own. A socket's buffer holds about as much. */
  get isLarge(): boolean {
    return this.json.length > 16_000;
  }

  /** What the text and one framing of it take. */
  get memoryBytes(): number {
    this.#memoryBytes ??= 2 * Buffer.byteLength(this.json) + OVERHEAD_BYTES;
    return this.#memoryBytes;
  }

  bytes(framing: Framing): Buffer {
    const known = find(this.#buffers, framing);
    if (known) return known;
    this.#buffers = { framing, bytes: Buffer.from(framing(this.json)), next: this.#buffers };
    return this.#buffers.bytes;
  }

  /** The same bytes, as `asBytes` gives them. */
  byteString(framing: Framing): string {
    const known = find(this.#strings, framing);
    if (known) return known;
    const framed = framing(this.json);
    const bytes = typeof framed === 'string' ? asBytes(framed) : framed.toString('latin1');
    this.#strings = { framing, bytes, next: this.#strings };
    return bytes;
  }
}

/** A result that is sent as it is. Its data is parsed only for a plugin that looks at it. */
export class EncodedResult implements ExecutionResult {
  readonly errors: ExecutionResult['errors'];
  readonly extensions: ExecutionResult['extensions'];

  constructor(readonly message: Message) {
    this.errors = message.summary?.errors?.map((error) => new GraphQLError(error.message, error));
    this.extensions = message.summary?.extensions;
  }

  get data(): ExecutionResult['data'] {
    return JSON.parse(this.message.json).data;
  }

  /** Yoga calls this, unbound, in place of `JSON.stringify`. */
  readonly stringify = (): string => this.message.json;
}
