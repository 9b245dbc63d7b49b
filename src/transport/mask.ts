import { GraphQLError } from 'graphql';
import { maskError } from 'graphql-yoga';
import type { Logger } from 'pino';
import { ClientError, messageOf } from '../errors.ts';

export function createMask(log: Logger): (error: unknown) => GraphQLError {
  // One failure is often sent to many clients.
  const logged = new WeakSet<object>();
  return (error) => {
    const masked = maskError(error, 'Unexpected error.', false) as GraphQLError;
    const original = (error instanceof GraphQLError && error.originalError) || error;
    if (masked !== error) {
      log.error({ err: original }, 'unexpected error');
    } else if (original instanceof ClientError && original.cause && !logged.has(original)) {
      logged.add(original);
      log.warn(
        { code: original.code, path: masked.path, cause: messageOf(original.cause) },
        'operation failed',
      );
    }
    return masked;
  };
}
