import type { Payload } from './socket.ts';

/**
 * An operation: its text, a parsed document, or what GraphQL Code Generator makes of it. `__apiType` is how a
 * `TypedDocumentNode` and a `TypedDocumentString` carry their types.
 */
export type Document<Data = unknown, Variables = Record<string, unknown>> =
  string | (object & { readonly __apiType?: (variables: Variables) => Data });

/** The type of an operation's one root field. */
export type FieldOf<Data> = Data[Exclude<keyof Data, '__typename'>];

/** A node of a parsed operation, whose members depend on its kind. */
type Node = { readonly kind: string; readonly [member: string]: unknown };

export function textOf(document: string | object): string {
  return typeof document === 'object' && 'kind' in document ? print(document) : String(document);
}

/** One operation and the fragments that it uses, without strings and comments, for patterns to search. */
export function codeOf({ query, operationName }: Payload): string {
  const code = query.replace(/"""(?:\\"""|[\s\S])*?"""|"(?:\\.|[^"\\])*"|#.*/g, ' ');
  const definitions: string[] = [];
  let [start, depth] = [0, 0];
  for (const { 0: bracket, index } of code.matchAll(/[{}()]/g)) {
    depth += '{('.includes(bracket) ? 1 : -1;
    if (depth > 0 || bracket !== '}') continue;
    definitions.push(code.slice(start, index + 1));
    start = index + 1;
  }
  const find = (head: string): string =>
    definitions.find((one) => new RegExp(`^[\\s,]*${head}`).test(one)) ?? '';
  const used = new Set([find(operationName ? `subscription\\s+${operationName}\\b` : 'subscription')]);
  for (const definition of used)
    for (const [, name] of definition.matchAll(/\.\.\.\s*(\w+)/g)) used.add(find(`fragment\\s+${name}\\b`));
  return [...used].join(' ');
}

/** Tells rows apart by these fields. */
export function keyOf<Row>(row: Row, fields: readonly (keyof Row)[]): string {
  const missing = fields.find((field) => row[field] === undefined);
  if (missing) throw new TypeError(`The key field "${String(missing)}" is not selected.`);
  return JSON.stringify(fields.map((field) => row[field]));
}

/** The `print` of graphql-js would add more to a bundle than all the rest of this client. */
function print(part: unknown): string {
  if (!part || typeof part !== 'object') return String(part ?? '');
  if (Array.isArray(part)) return part.map(print).join(' ');
  const node = part as Node;
  const of = (member: string, before = '', after = ''): string => {
    const text = print(node[member]);
    return text && before + text + after;
  };
  const tail = of('directives', ' ') + of('selectionSet', ' ');
  switch (node.kind) {
    case 'Document':
      return of('definitions');
    case 'OperationDefinition':
      return of('operation') + of('name', ' ') + of('variableDefinitions', '(', ')') + tail;
    case 'FragmentDefinition':
      return of('name', 'fragment ') + of('typeCondition', ' on ') + tail;
    case 'VariableDefinition':
      return of('variable') + of('type', ': ') + of('defaultValue', ' = ') + tail;
    case 'SelectionSet':
      return of('selections', '{ ', ' }');
    case 'Field':
      return of('alias', '', ': ') + of('name') + of('arguments', '(', ')') + tail;
    case 'FragmentSpread':
    case 'InlineFragment':
      return `...${of('name')}${of('typeCondition', ' on ')}${tail}`;
    case 'Directive':
      return of('name', '@') + of('arguments', '(', ')');
    case 'Argument':
    case 'ObjectField':
      return of('name') + of('value', ': ');
    case 'Variable':
      return of('name', '$');
    case 'NamedType':
      return of('name');
    case 'ListType':
      return of('type', '[', ']');
    case 'NonNullType':
      return of('type', '', '!');
    case 'ListValue':
      return `[${of('values')}]`;
    case 'ObjectValue':
      return `{${of('fields')}}`;
    case 'StringValue':
      return JSON.stringify(node.value);
    case 'NullValue':
      return 'null';
    default:
      return of('value');
  }
}
