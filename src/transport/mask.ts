import { GraphQLError } from 'graphql';
import { maskError } from 'graphql-yoga';
import type { Logger } from 'pino';
import { ClientError, messageOf } from '../errors.ts';

/** The executors throw this as a plain `Error`, but it names only a field, and is what the user needs to hear. */
const NULL_IN_NON_NULL = 'Cannot return null for non-nullable field';

export function createMask(log: Logger): (error: unknown) => GraphQLError {
  // One failure is often sent to many clients.
  const logged = new WeakSet<object>();
  return (error) => {
    if (error instanceof GraphQLError && error.message.startsWith(NULL_IN_NON_NULL)) {
      const { message, nodes, path } = error;
      return new GraphQLError(message, { nodes, path, extensions: { code: 'QUERY_FAILED' } });
    }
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
