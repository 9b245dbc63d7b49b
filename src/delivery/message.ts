import type { ExecutionResult, GraphQLError, GraphQLFormattedError } from 'graphql';

/** Wraps a result's JSON for one transport. */
export type Framing = (json: string) => string;

/** An error without the extensions that only steer Yoga. */
export function formatError(error: GraphQLError): GraphQLFormattedError {
  const { extensions: { http: _http, unexpected: _unexpected, ...extensions } = {}, ...fields } =
    error.toJSON();
  return { ...fields, extensions };
}

/** A GraphQL result as text. An audience shares one, and with it the bytes of each framing. */
export class Message {
  readonly #framed: { framing: Framing; bytes: Buffer }[] = [];

  constructor(readonly json: string) {}

  static of({ errors, ...rest }: ExecutionResult): Message {
    return new Message(JSON.stringify({ errors: errors?.map(formatError), ...rest }));
  }

  bytes(framing: Framing): Buffer {
    for (const framed of this.#framed) if (framed.framing === framing) return framed.bytes;
    const bytes = Buffer.from(framing(this.json));
    this.#framed.push({ framing, bytes });
    return bytes;
  }
}
