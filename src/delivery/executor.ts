import {
  type ExecutionArgs,
  type ExecutionResult,
  executeSync,
  type FieldNode,
  GraphQLError,
  getArgumentValues,
  getOperationAST,
  locatedError,
  type OperationDefinitionNode,
} from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import { accountOf } from '../budget.ts';
import { toClientError } from '../errors.ts';
import { coerceVariables } from '../inserts/fast-variables.ts';
import type { Mailbox, Update } from '../live/mailbox.ts';
import type { Services } from '../services.ts';
import { Prefetched } from './built-ins.ts';
import type { Context } from './context.ts';
import { Encoder } from './encoder.ts';
import { executeInserts } from './execute-inserts.ts';
import { EncodedResult } from './message.ts';
import { countIntrospection } from './metering.ts';
import { fragmentsOf, rootFieldsOf, type Scope } from './projection.ts';
import { type Selection, Selections } from './selections.ts';
import type { SharedMemory } from './shared-memory.ts';
import { nextUpdate, SharedStream } from './updates.ts';

type Arguments = ExecutionArgs & { contextValue: Context };
type Executed = ExecutionResult | AsyncIterable<ExecutionResult>;
type Execute = (args: Arguments) => Executed | Promise<Executed>;

export interface ExecutorParts extends Services {
  readonly sharedMemory: SharedMemory;
  mask(error: unknown): GraphQLError;
}

function badVariable({ message, nodes }: GraphQLError): GraphQLError {
  return new GraphQLError(message, {
    nodes,
    extensions: { code: 'BAD_USER_INPUT', http: { status: 400, spec: true } },
  });
}

/**
 * Executes and encodes once per audience where that is safe, and leaves the rest to the usual executor.
 * `isSharing` is false if a user's plugin may change results. Then each client gets an execution of its own.
 */
export function useSharedExecution(
  { settings, budget, sharedMemory, mask }: ExecutorParts,
  isSharing: boolean,
): Plugin<Context> {
  const selections = new Selections(settings);
  const encoder = new Encoder(settings, mask);

  async function open(selection: Selection, scope: Scope, context: Context): Promise<Mailbox> {
    const { field, nodes, source, bytes } = selection;
    const { refusal, release } = sharedMemory.use(selection, bytes, context.caller.id);
    context.operation.lifetime.onEnd(release);
    if (refusal) throw refusal;
    const { schema, fragments, variableValues } = scope;
    const args = getArgumentValues(field, nodes[0] as FieldNode, variableValues);
    return source.open(args, context, {
      schema,
      fragments,
      variableValues,
      fieldNodes: nodes,
      returnType: field.type,
    });
  }

  async function sharedQuery(
    selection: Selection,
    scope: Scope,
    args: Arguments,
    usual: Execute,
  ): Promise<Executed> {
    const { caller, operation } = args.contextValue;
    let update: Update;
    try {
      const mailbox = await open(selection, scope, args.contextValue);
      update = (await nextUpdate(mailbox, operation)) ?? {};
      mailbox.close();
      const refusal = budget.refusal(accountOf(caller.id, 'answers'));
      if (refusal) throw refusal;
      const message = encoder.project(selection, update);
      if (message) return new EncodedResult(message);
    } catch (error) {
      update = { error: toClientError(error) };
    }
    return usual({ ...args, rootValue: new Prefetched(update) });
  }

  async function sharedSubscription(selection: Selection, scope: Scope, args: Arguments): Promise<Executed> {
    const { caller, operation } = args.contextValue;
    const execute = (update: Update): ExecutionResult =>
      operation.answer.finish(executeSync({ ...args, rootValue: update }));
    try {
      const mailbox = await open(selection, scope, args.contextValue);
      return new SharedStream(mailbox, operation, caller.id, (update) =>
        encoder.encode(selection, update, execute),
      );
    } catch (error) {
      return { errors: [locatedError(error, selection.nodes, [selection.name])] };
    }
  }

  async function ownQuery(
    definition: OperationDefinitionNode,
    scope: Scope,
    args: Arguments,
    usual: Execute,
  ): Promise<Executed> {
    const { answer, whenWritable } = args.contextValue.operation;
    if (!(await whenWritable())) return { data: null };
    countIntrospection(answer, scope, rootFieldsOf(scope, definition));
    return answer.failure ? { data: null } : usual(args);
  }

  function run(args: Arguments, usual: Execute): Executed | Promise<Executed> {
    const { schema, document, operationName, contextValue } = args;
    const definition = getOperationAST(document, operationName);
    if (!definition) return usual(args);
    const { errors, variableValues } = coerceVariables(schema, definition, args.variableValues ?? {});
    if (errors) return { errors: errors.map(badVariable) };
    const scope = { schema, fragments: fragmentsOf(document), variableValues };
    if (definition.operation === 'mutation')
      return executeInserts(scope, definition, contextValue).then((result) => result ?? usual(args));
    const selection = isSharing && selections.of(scope, document, definition);
    if (definition.operation === 'subscription') {
      return selection ? sharedSubscription(selection, scope, args) : usual(args);
    }
    return selection ? sharedQuery(selection, scope, args, usual) : ownQuery(definition, scope, args, usual);
  }

  // The hooks on results also hold when a later plugin brings an executor of its own.
  return {
    onExecute({ args: { contextValue }, executeFn, setExecuteFn }) {
      setExecuteFn((args) => run(args as Arguments, executeFn));
      return {
        onExecuteDone({ result, setResult }) {
          const { answer } = contextValue.operation;
          if (result instanceof EncodedResult) return undefined;
          if (isAsyncIterable(result))
            return { onNext: (next) => next.setResult(answer.finish(next.result)) };
          const { failure } = answer;
          if (failure) answer.reset();
          return setResult(failure ? { errors: [failure], data: null } : answer.finish(result));
        },
      };
    },
    onSubscribe({ args: { contextValue }, subscribeFn, setSubscribeFn }) {
      setSubscribeFn((args) => run(args as Arguments, subscribeFn));
      return {
        onSubscribeResult({ result }) {
          if (!isAsyncIterable(result) || result instanceof SharedStream) return undefined;
          return { onNext: (next) => next.setResult(contextValue.operation.answer.finish(next.result)) };
        },
      };
    },
  };
}
