import {
  createSourceEventStream,
  type ExecutionArgs,
  type ExecutionResult,
  execute,
  executeSync,
  type FieldNode,
  GraphQLError,
  getArgumentValues,
  getOperationAST,
  getVariableValues,
} from 'graphql';
import { isAsyncIterable, mapAsyncIterator, type Plugin } from 'graphql-yoga';
import { toClientError } from '../errors.ts';
import type { Context } from './context.ts';
import { Encoder } from './encoder.ts';
import { type Liveness, Mailbox, type Update } from './mailbox.ts';
import { EncodedResult } from './message.ts';
import { Fetched } from './roles.ts';
import { type Selection, Selections } from './selections.ts';

type Arguments = ExecutionArgs & { contextValue: Context };
type Outcome = ExecutionResult | AsyncIterable<ExecutionResult>;
type Run = (args: Arguments) => Outcome | Promise<Outcome>;

export interface ExecutorOptions {
  /** False if a user's plugin may read or change results. Then each client gets an execution of its own. */
  readonly sharing: boolean;
  mask(error: GraphQLError): GraphQLError;
}

function withLiveness(result: ExecutionResult, live: Liveness | undefined): ExecutionResult {
  return live ? { ...result, extensions: { ...result.extensions, live: { ...live } } } : result;
}

/** Several views in one query are as old as the oldest, and stale if any is. */
function combine(served: readonly Liveness[]): Liveness | undefined {
  const [oldest] = served.toSorted((a, b) => a.asOf.localeCompare(b.asOf));
  return oldest && { ...oldest, stale: served.some(({ stale }) => stale) };
}

function badVariable({ message, nodes }: GraphQLError): GraphQLError {
  return new GraphQLError(message, {
    nodes,
    extensions: { code: 'BAD_USER_INPUT', http: { status: 400, spec: true } },
  });
}

/** Executes and encodes once per audience where that is safe, and leaves the rest to the usual executor. */
export function useSharedExecution({ sharing, mask }: ExecutorOptions): Plugin<Context> {
  const selections = new Selections();
  const encoder = new Encoder();

  /** The errors in the variables; else their values, and the selection if it can be shared. */
  function prepare({ schema, document, operationName, variableValues: inputs }: Arguments): {
    errors?: GraphQLError[];
    variableValues?: Record<string, unknown>;
    selection?: Selection;
  } {
    const operation = getOperationAST(document, operationName);
    // A mutation's rows can be many, and the usual executor reads them anyway.
    if (!operation || operation.operation === 'mutation') return {};
    const definitions = operation.variableDefinitions ?? [];
    const { errors, coerced } = getVariableValues(schema, definitions, inputs ?? {}, { maxErrors: 10 });
    if (errors) return { errors: errors.map(badVariable) };
    return {
      variableValues: coerced,
      selection: sharing ? selections.of(schema, document, operation, coerced) : undefined,
    };
  }

  async function query(args: Arguments, usual: Run): Promise<Outcome> {
    const { schema, contextValue } = args;
    const { errors, selection, variableValues = {} } = prepare(args);
    if (errors) return { errors };
    let rootValue = args.rootValue;
    if (selection?.role.kind === 'query') {
      const { field, nodes, fragments, role } = selection;
      const call = { schema, fragments, variableValues, fieldNodes: nodes, returnType: field.type };
      const update: Update = await role
        .read(getArgumentValues(field, nodes[0] as FieldNode, variableValues), contextValue, call)
        .catch((error) => ({ error: toClientError(error) }));
      const message = encoder.project(selection, update);
      if (message) return new EncodedResult(message);
      rootValue = new Fetched(update);
    }
    const result = await usual({ ...args, rootValue });
    if (isAsyncIterable(result)) return result;
    // Without `data`, execution never began: a mutation's variables were refused.
    if (!('data' in result)) return { errors: result.errors?.map(badVariable) };
    return withLiveness(result, combine(contextValue.operation.served));
  }

  async function subscribe(args: Arguments): Promise<Outcome> {
    const { errors, selection } = prepare(args);
    if (errors) return { errors };
    const source = await createSourceEventStream(args);
    if (!isAsyncIterable(source)) return source;
    const events = source[Symbol.asyncIterator]();
    args.contextValue.operation.adopt(events);

    if (selection && source instanceof Mailbox) {
      const executeOnce = (update: Update): ExecutionResult => {
        const { errors, data } = executeSync({ ...args, rootValue: update });
        return withLiveness({ errors: errors?.map(mask), data }, update.live);
      };
      args.contextValue.operation.shared = {
        mailbox: source,
        encode: (update) => encoder.encode(selection, update, executeOnce),
      };
    }
    return mapAsyncIterator({ [Symbol.asyncIterator]: () => events }, async (rootValue) =>
      withLiveness(await execute({ ...args, rootValue }), (rootValue as Update | undefined)?.live),
    );
  }

  return {
    onExecute: ({ executeFn, setExecuteFn }) => setExecuteFn((args) => query(args as Arguments, executeFn)),
    onSubscribe: ({ setSubscribeFn }) => setSubscribeFn((args) => subscribe(args as Arguments)),
  };
}
