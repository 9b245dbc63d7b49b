import { ClientError, type ErrorCode, messageOf } from '../../errors.ts';
import type { Copy, Loan } from '../../live/lending.ts';
import type { Content } from '../../loaders/content.ts';

interface WireError {
  readonly code: ErrorCode;
  readonly message: string;
  readonly retryAfterMs: number | undefined;
  readonly cause: string;
}

/** A result travels as its JSON text, which the borrower needs too. */
type WireOutcome = Omit<Content, 'value'> | WireError;

export interface WireLoan extends Omit<Loan, 'copies'> {
  readonly copies: readonly (Omit<Copy, 'outcome'> & { readonly outcome: WireOutcome | undefined })[];
}

function encode(outcome: Content | ClientError): WireOutcome {
  if (!(outcome instanceof ClientError))
    return { json: outcome.json, leftOut: outcome.leftOut, lookedUp: outcome.lookedUp };
  const { code, message, retryAfterMs, cause = message } = outcome;
  return { code, message, retryAfterMs, cause: messageOf(cause) };
}

function decode(outcome: WireOutcome): Content | ClientError {
  if ('json' in outcome) {
    const { json, leftOut, lookedUp } = outcome;
    return { value: JSON.parse(json), json, leftOut, lookedUp };
  }
  return new ClientError(outcome.code, outcome.message, outcome);
}

/** Member by member, as a spread costs several times as much, and there is a copy for each value of a batch. */
function withOutcome<Outcome>(
  { source, group, asOf, stale, validForMs }: Omit<Copy, 'outcome'>,
  outcome: Outcome,
): Omit<Copy, 'outcome'> & { outcome: Outcome } {
  return { source, group, asOf, stale, validForMs, outcome };
}

export function toWire(loan: Loan): WireLoan {
  return {
    ...loan,
    copies: loan.copies.map((copy) => withOutcome(copy, copy.outcome && encode(copy.outcome))),
  };
}

export function fromWire(loan: WireLoan): Loan {
  return {
    ...loan,
    copies: loan.copies.map((copy) => withOutcome(copy, copy.outcome && decode(copy.outcome))),
  };
}
