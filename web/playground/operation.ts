import { type GraphQLSchema, Kind, type OperationDefinitionNode, parse } from 'graphql';

export interface Operation {
  readonly name: string | undefined;
  readonly kind: 'query' | 'mutation' | 'view' | 'feed';
  /** The view, board, feed or insert behind its first root field. */
  readonly field: string | undefined;
}

/** The operation that the cursor is in, or else the first. Throws if the text cannot be parsed. */
export function operationAt(query: string, cursor: number, schema: GraphQLSchema | undefined): Operation {
  const all = parse(query).definitions.filter(
    (node): node is OperationDefinitionNode => node.kind === Kind.OPERATION_DEFINITION,
  );
  const chosen = all.findLast(({ loc }) => (loc?.start ?? 0) <= cursor) ?? all[0];
  if (!chosen) throw new Error('There is no operation to run.');
  const root = chosen.selectionSet.selections.find((node) => node.kind === Kind.FIELD)?.name.value;
  const fields = schema?.getSubscriptionType()?.getFields() ?? {};
  const bare = root?.replace(/Updates$/, '');
  const field = bare && bare in fields ? bare : root;
  const streamKind = isFeed(fields[`${field}Updates`]) ? 'feed' : 'view';
  return {
    name: chosen.name?.value,
    kind: chosen.operation === 'subscription' ? streamKind : chosen.operation,
    field,
  };
}

/** Tells by a field's `Updates` twin. */
export function isFeed(twin: { readonly args: readonly { readonly name: string }[] } | undefined): boolean {
  return ['last', 'after'].every((name) => twin?.args.some((arg) => arg.name === name));
}

/** A tab's title. It must not flicker while the text is being typed, so the text is not parsed. */
export function titleOf(query: string): string {
  const code = query.replace(/#.*/g, '');
  return (
    /^\s*(?:query|mutation|subscription)\s+(\w+)/m.exec(code)?.[1] ??
    /{\s*(\w+)/.exec(code)?.[1] ??
    'untitled'
  );
}
