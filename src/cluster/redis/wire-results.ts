import { ClientError, type ErrorCode, messageOf } from '../../errors.ts';
import type { Loaded } from '../../loaders/loader.ts';

interface WireError {
  readonly code: ErrorCode;
  readonly message: string;
  readonly retryAfterMs: number | undefined;
  readonly cause: string;
}

/** Results as they travel between nodes: each as its JSON text. */
export interface WireResults extends Omit<Loaded, 'outcomes'> {
  /** The `SharedGroup` that they come from. */
  readonly source: string;
  readonly outcomes: readonly (string | WireError)[];
}

export function toWire(source: string, { outcomes, ...rest }: Loaded): WireResults {
  return {
    ...rest,
    source,
    outcomes: outcomes.map((outcome) => {
      if (!(outcome instanceof ClientError)) return outcome.json;
      const { code, message, retryAfterMs, cause = message } = outcome;
      return { code, message, retryAfterMs, cause: messageOf(cause) };
    }),
  };
}

export function fromWire({ outcomes, source: _, ...rest }: WireResults): Loaded {
  return {
    ...rest,
    outcomes: outcomes.map((outcome) =>
      typeof outcome === 'string'
        ? { value: JSON.parse(outcome), json: outcome }
        : new ClientError(outcome.code, outcome.message, outcome),
    ),
  };
}
