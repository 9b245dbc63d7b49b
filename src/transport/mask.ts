import { type ExecutionResult, GraphQLError } from 'graphql';
import { handleStreamOrSingleExecutionResult, maskError, type Plugin } from 'graphql-yoga';
import type { Logger } from 'pino';
import { EncodedResult } from '../delivery/message.ts';
import { SharedStream } from '../delivery/updates.ts';
import { ClientError, messageOf } from '../errors.ts';
import type { Endpoint } from './endpoint.ts';

/** The executors throw this as a plain `Error`, but it names only a field, and is what the user needs to hear. */
const NULL_IN_NON_NULL = 'Cannot return null for non-nullable field';

const UNEXPECTED = 'Unexpected error.';

export function createMask(log: Logger): (error: unknown) => GraphQLError {
  // One failure is often sent to many clients.
  const logged = new WeakSet<object>();
  return (error) => {
    if (error instanceof GraphQLError && error.message.startsWith(NULL_IN_NON_NULL)) {
      const { message, nodes, path } = error;
      return new GraphQLError(message, { nodes, path, extensions: { code: 'QUERY_FAILED' } });
    }
    // Yoga turns a thrown string into a `GraphQLError` with this mark.
    const isText =
      error instanceof GraphQLError && error.extensions.unexpected && error.message !== UNEXPECTED;
    const masked = maskError(isText ? error.message : error, UNEXPECTED, false) as GraphQLError;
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

/** Masks the errors in results, after the user's plugins have seen them. Shared messages are masked when made. */
export function useMaskedResults({ mask }: Endpoint): Plugin {
  function maskResult({
    result,
    setResult,
  }: {
    result: ExecutionResult;
    setResult(result: ExecutionResult): void;
  }): void {
    if (result.errors && !(result instanceof EncodedResult))
      setResult({ ...result, errors: result.errors.map(mask) });
  }
  return {
    onExecute: () => ({ onExecuteDone: (done) => handleStreamOrSingleExecutionResult(done, maskResult) }),
    onSubscribe: () => ({
      onSubscribeResult: (done) =>
        done.result instanceof SharedStream
          ? undefined
          : handleStreamOrSingleExecutionResult(done, maskResult),
    }),
  };
}

/** Yoga answers with the stack trace of whatever a plugin's `onRequest` or `onResponse` throws. */
export function useMaskedRequests({ log }: Endpoint): Plugin {
  return {
    instrumentation: {
      async request(_, handle): Promise<void> {
        try {
          await handle();
        } catch (err) {
          log.error({ err }, 'unexpected error');
          throw Object.assign(new Error(UNEXPECTED), {
            stack: UNEXPECTED,
            status: (err as { status?: number })?.status,
          });
        }
      },
    },
  };
}
