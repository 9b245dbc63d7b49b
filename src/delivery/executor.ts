import {
  createSourceEventStream,
  type ExecutionArgs,
  type ExecutionResult,
  executeSync,
  type FieldNode,
  GraphQLError,
  getArgumentValues,
  getOperationAST,
  getVariableValues,
} from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import { toClientError } from '../errors.ts';
import type { Context } from './context.ts';
import { Encoder } from './encoder.ts';
import type { Mailbox, Update } from './mailbox.ts';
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

/** Says what is known about the results that an execution has read. Several are as old as the oldest. */
function withLiveness(executed: ExecutionResult, { operation }: Context): ExecutionResult {
  const served = operation.served.splice(0);
  const rowErrors = served.flatMap((update) => update.rowErrors ?? []);
  const result =
    rowErrors.length > 0 ? { ...executed, errors: [...(executed.errors ?? []), ...rowErrors] } : executed;
  const all = served.flatMap(({ live }) => live ?? []);
  const [oldest] = all.toSorted((a, b) => a.asOf.localeCompare(b.asOf));
  if (!oldest) return result;
  const live = { ...oldest, stale: all.some(({ stale }) => stale) };
  return { ...result, extensions: { ...result.extensions, live } };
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
    // Without `data`, execution never began: a mutation's variables were refused.
    return isAsyncIterable(result) || 'data' in result ? result : { errors: result.errors?.map(badVariable) };
  }

  async function subscribe(args: Arguments, usual: Run): Promise<Outcome> {
    const { errors, selection } = prepare(args);
    if (errors) return { errors };
    if (!selection) return usual(args);
    const source = await createSourceEventStream(args);
    if (!isAsyncIterable(source)) return source;
    const executeOnce = (update: Update): ExecutionResult => {
      const result = withLiveness(executeSync({ ...args, rootValue: update }), args.contextValue);
      return { ...result, errors: result.errors?.map(mask) };
    };
    const mailbox = source as Mailbox;
    args.contextValue.operation.shared = {
      mailbox,
      encode: (update) => encoder.encode(selection, update, executeOnce),
    };
    // Yoga wants a stream. Nothing reads this one, as no plugin looks at results.
    return mailbox as AsyncIterable<object>;
  }

  // These hooks also hold when a later plugin brings an executor of its own.
  return {
    onExecute({ args, executeFn, setExecuteFn }) {
      setExecuteFn((actual) => query(actual as Arguments, executeFn));
      return {
        onExecuteDone({ result, setResult }): void {
          if (isAsyncIterable(result) || result instanceof EncodedResult) return;
          setResult(withLiveness(result, args.contextValue));
        },
      };
    },
    onSubscribe({ args: { contextValue }, subscribeFn, setSubscribeFn }) {
      setSubscribeFn((actual) => subscribe(actual as Arguments, subscribeFn));
      return {
        onSubscribeResult({ result }) {
          if (!isAsyncIterable(result)) return undefined;
          contextValue.operation.adopt(result);
          return { onNext: (next) => next.setResult(withLiveness(next.result, contextValue)) };
        },
      };
    },
  };
}
