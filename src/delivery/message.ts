import type { ExecutionResult, GraphQLError, GraphQLFormattedError } from 'graphql';

/** Wraps a result's JSON for one transport. */
export type Framing = (json: string) => string;

/** An error without the extensions that only steer Yoga. */
export function formatError(error: GraphQLError): GraphQLFormattedError {
  const { extensions: { http: _http, unexpected: _unexpected, ...extensions } = {}, ...fields } =
    error.toJSON();
  return { ...fields, extensions };
}

/** The text's UTF-8 bytes, one to a character, to be written as `latin1`. */
export function asBytes(text: string): string {
  return Buffer.byteLength(text) === text.length ? text : Buffer.from(text).toString('latin1');
}

/** A GraphQL result as text. An audience shares one, and with it the bytes of each framing. */
export class Message {
  readonly #framed: { framing: Framing; bytes: Buffer }[] = [];
  #byteString: string | undefined;

  constructor(readonly json: string) {}

  static of(result: ExecutionResult): Message {
    if (result instanceof EncodedResult) return result.message;
    const { errors, ...rest } = result;
    return new Message(JSON.stringify({ errors: errors?.map(formatError), ...rest }));
  }

  /** See `asBytes`. */
  get byteString(): string {
    this.#byteString ??= asBytes(this.json);
    return this.#byteString;
  }

  bytes(framing: Framing): Buffer {
    for (const framed of this.#framed) if (framed.framing === framing) return framed.bytes;
    const bytes = Buffer.from(framing(this.json));
    this.#framed.push({ framing, bytes });
    return bytes;
  }
}

/** A query's result that is sent as it is, and parsed only for whoever looks inside. */
export class EncodedResult implements ExecutionResult {
  constructor(readonly message: Message) {}

  get data(): ExecutionResult['data'] {
    return JSON.parse(this.message.json).data;
  }

  /** Yoga calls this, unbound, in place of `JSON.stringify`. */
  readonly stringify = (): string => this.message.json;
}
