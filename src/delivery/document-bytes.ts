import { memoize1 } from '@graphql-tools/utils';
import type { DocumentNode } from 'graphql';

/** The heap that a token takes, with its node and its location. */
const TOKEN_BYTES = 500;

/** An estimate of the heap that a parsed document takes. */
export const documentBytes = memoize1(({ loc }: DocumentNode): number => {
  let bytes = TOKEN_BYTES + 2 * (loc?.source.body.length ?? 0);
  for (let token = loc?.startToken.next; token; token = token.next) bytes += TOKEN_BYTES;
  return bytes;
});
