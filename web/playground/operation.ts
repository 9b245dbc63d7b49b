import {
  type DocumentNode,
  type FieldNode,
  type GraphQLSchema,
  Kind,
  type OperationDefinitionNode,
  parse,
  type SelectionSetNode,
} from 'graphql';

export interface Operation {
  readonly name: string | undefined;
  readonly kind: 'query' | 'mutation' | 'view' | 'feed';
  /** The view, board, feed or insert behind its first root field. */
  readonly field: string | undefined;
  /** A feed's field selects `cursor`, and takes a variable as `after`. */
  readonly canResume: boolean;
}

/** The operation that the cursor is in, or else the first. Throws if the text cannot be parsed. */
export function operationAt(query: string, cursor: number, schema: GraphQLSchema | undefined): Operation {
  const document = parse(query);
  const all = document.definitions.filter(
    (node): node is OperationDefinitionNode => node.kind === Kind.OPERATION_DEFINITION,
  );
  const chosen = all.findLast(({ loc }) => (loc?.start ?? 0) <= cursor) ?? all[0];
  if (!chosen) throw new Error('There is no operation to run.');
  const [first] = fieldsIn(chosen.selectionSet, document);
  const root = first?.name.value;
  const fields = schema?.getSubscriptionType()?.getFields() ?? {};
  const bare = root?.replace(/Updates$/, '');
  const field = bare && bare in fields ? bare : root;
  const streamKind = isFeed(fields[`${field}Updates`]) ? 'feed' : 'view';
  return {
    name: chosen.name?.value,
    kind: chosen.operation === 'subscription' ? streamKind : chosen.operation,
    field,
    canResume:
      fieldsIn(first?.selectionSet, document).some(({ name }) => name.value === 'cursor') &&
      (first?.arguments ?? []).some(
        ({ name, value }) => name.value === 'after' && value.kind === Kind.VARIABLE,
      ),
  };
}

/** `spread` has the fragments that lead here, as the gateway has yet to refuse a cycle. */
function fieldsIn(
  set: SelectionSetNode | undefined,
  document: DocumentNode,
  spread: string[] = [],
): FieldNode[] {
  return (set?.selections ?? []).flatMap((node) => {
    if (node.kind === Kind.FIELD) return node;
    if (node.kind === Kind.INLINE_FRAGMENT) return fieldsIn(node.selectionSet, document, spread);
    const name = node.name.value;
    return document.definitions.flatMap((one) =>
      one.kind === Kind.FRAGMENT_DEFINITION && one.name.value === name && !spread.includes(name)
        ? fieldsIn(one.selectionSet, document, [...spread, name])
        : [],
    );
  });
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
