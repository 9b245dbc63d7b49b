import type { Call, Expression, Node, Query, Source } from './tree.ts';

export function childrenOf(node: Node): readonly (Node | undefined)[] {
  switch (node.kind) {
    case 'statement':
      return [node.root];
    case 'query':
      return [
        node.from,
        node.columns.map(({ value }) => value),
        [node.prewhere, node.where, node.groupBy, node.having, node.qualify, node.interpolate],
        node.orderBy.map(({ value, fill }) => [value, ...(fill?.values() ?? [])]),
        [node.limitBy.keys, node.limitBy.count, node.limitBy.offset, node.limit.count, node.limit.offset],
      ].flat(2);
    case 'union':
      return node.parts;
    case 'join':
      return [node.left, node.right, ...node.on];
    case 'arrayJoin':
      return [node.from, ...node.arrays];
    case 'table':
      return node.behind;
    case 'view':
      return [...node.args, node.body];
    case 'generated':
      return [...node.args, ...node.behind];
    case 'opaque':
      return node.args;
    case 'unknown':
      return node.children;
    case 'column':
      return node.definition;
    case 'call':
      return [...node.parameters, ...node.args, ...node.partitionBy, ...node.frame, node.reads];
    case 'lambda':
      return [node.body];
    case 'variable':
    case 'constant':
    case 'parameter':
      return [];
  }
}

/** The nodes and all below them, parents first. What is below a node that `stopAt` accepts is left out. */
export function nodesOf(roots: readonly (Node | undefined)[], stopAt?: (node: Node) => boolean): Node[] {
  return roots.flatMap((node) =>
    node ? [node, ...(stopAt?.(node) ? [] : nodesOf(childrenOf(node), stopAt))] : [],
  );
}

/** The nodes of one kind among these and below them. */
export function findAll<Kind extends Node['kind']>(
  kind: Kind,
  roots: readonly Node[],
  stopAt?: (node: Node) => boolean,
): Extract<Node, { kind: Kind }>[] {
  return nodesOf(roots, stopAt).filter((node): node is Extract<Node, { kind: Kind }> => node.kind === kind);
}

/** The calls in a query's own clauses, without those of its subqueries and views. */
export function callsOf(query: Query): Call[] {
  return findAll('call', [query], (node) => node !== query && /^(query|statement)$/.test(node.kind));
}

export function isAggregating(query: Query): boolean {
  return query.groupBy.length > 0 || callsOf(query).some(({ role }) => role === 'aggregate');
}

/** The conditions that are joined by AND. */
export function conjunctsOf(condition: Expression): Expression[] {
  return condition.kind === 'call' && condition.name === 'and'
    ? condition.args.flatMap(conjunctsOf)
    : [condition];
}

/** The sources that a source takes its rows from. Subqueries in its expressions are not among them. */
export function inputsOf(source: Source): readonly Source[] {
  switch (source.kind) {
    case 'query':
    case 'arrayJoin':
      return [source.from];
    case 'union':
      return source.parts;
    case 'join':
      return [source.left, source.right];
    case 'view':
      return [source.body.root];
    case 'table':
    case 'generated':
      return source.behind;
    case 'opaque':
    case 'unknown':
      return [];
  }
}

/** The names of the columns of a query, a union or a view. */
export function columnNamesOf(source: Source | undefined): string[] {
  if (source?.kind === 'query') return source.columns.map(({ name }) => name);
  return source?.kind === 'union' || source?.kind === 'view' ? columnNamesOf(inputsOf(source)[0]) : [];
}

/** The ids of all that is joined in a source, or only of those for which filtering before or after is the same. */
export function sidesOf(source: Source, onlyFilterable = false): string[] {
  if (source.kind === 'arrayJoin') return [source.id, ...sidesOf(source.from, onlyFilterable)];
  if (source.kind !== 'join') return [source.id];
  const { type, strictness, left, right } = source;
  const isPlain = /^(INNER|CROSS|COMMA)$/.test(type) && strictness === 'ALL';
  const filterable = type === 'FULL' ? [] : [type === 'RIGHT' ? right : left];
  return [
    source.id,
    ...(isPlain || !onlyFilterable ? [left, right] : filterable).flatMap((side) =>
      sidesOf(side, onlyFilterable),
    ),
  ];
}

/** A copy with other expressions for those that `replace` gives one for, outermost first. Subqueries are not entered. */
export function substitute(
  node: Expression,
  replace: (node: Expression) => Expression | undefined,
): Expression {
  const all = (nodes: readonly Expression[]): Expression[] => nodes.map((one) => substitute(one, replace));
  const replacement = replace(node);
  if (replacement) return replacement;
  if (node.kind === 'lambda') return { ...node, body: substitute(node.body, replace) };
  if (node.kind === 'column') return { ...node, definition: all(node.definition) };
  if (node.kind !== 'call') return node;
  const { parameters, args, partitionBy, frame } = node;
  return {
    ...node,
    parameters: all(parameters),
    args: all(args),
    partitionBy: all(partitionBy),
    frame: all(frame),
  };
}

/** A copy of a query with each expression that can read its rows replaced. */
export function replacedIn(query: Query, replace: (expression: Expression) => Expression): Query {
  return {
    ...query,
    columns: query.columns.map(({ name, value }) => ({ name, value: replace(value) })),
    prewhere: query.prewhere.map(replace),
    where: query.where.map(replace),
    groupBy: query.groupBy.map(replace),
    having: query.having.map(replace),
    qualify: query.qualify.map(replace),
    orderBy: query.orderBy.map((sort) => ({ ...sort, value: replace(sort.value) })),
    limitBy: { ...query.limitBy, keys: query.limitBy.keys.map(replace) },
  };
}
