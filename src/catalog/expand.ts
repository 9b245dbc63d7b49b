import {
  concatAST,
  type DocumentNode,
  type FieldDefinitionNode,
  type GraphQLField,
  getNamedType,
  Kind,
  parse,
  print,
  visit,
} from 'graphql';
import type { Declarations, Definition, FeedDefinition, Pace } from './definitions.ts';
import type { Report } from './problems.ts';
import { rowTypeOf } from './read-fields.ts';

/** A board is served as a view is. */
type View = Definition & Pace & { readonly key?: readonly string[] };

const LAST = '"Start with this many of the newest rows." last: Int';
const AFTER = '"Resume after this cursor." after: String';

/** These speak of a field's own type or name, so `vUpdates` does not inherit them. */
const OF_THE_FIELD_ALONE = ['provides', 'override', 'listSize'];

export function updatesFieldOf(name: string): string {
  return `${name}Updates`;
}

function typeNameOf({ name }: Definition, suffix: string): string {
  return name.replace(/^[a-z]/, (letter) => letter.toUpperCase()) + suffix;
}

function nodeOf(field: GraphQLField<unknown, unknown> | undefined): FieldDefinitionNode {
  return field?.astNode as FieldDefinitionNode;
}

/** A field with the arguments and directives of another, so that the same claims and access rules hold. */
function twinOf({ field }: Definition, name: string, type: string, moreArguments: string[] = []): string {
  const { description, arguments: own = [], directives = [] } = nodeOf(field);
  const args = [...own.map(print), ...moreArguments].join('\n');
  const head = `${description ? print(description) : ''} ${name}${args && `(${args})`}`;
  const fitting = directives.filter(
    (node) => name === field.name || !OF_THE_FIELD_ALONE.includes(node.name.value),
  );
  return `${head}: ${type} ${fitting.map(print).join(' ')}`;
}

function diffFieldsOf(view: View): string {
  const key = typeNameOf(view, 'Key');
  return `
    "The version that this diff applies to. Null means: replace all that you hold with \`upserts\`."
    baseVersion: Int
    "The rows that are new or have changed."
    upserts: [${getNamedType(view.field.type)}!]!
    "The rows that are gone."
    deletes: [${key}!]!
    "Every row in its new order. Null when the rows keep theirs."
    order: [${key}!]`;
}

function viewTypesOf(view: View): string {
  const update = `
    "A result of \`${view.name}\`, with what is known about it."
    type ${typeNameOf(view, 'Update')} {
      "Rises with each message of one subscription."
      version: Int!
      "True while the result cannot be vouched for."
      stale: Boolean!
      "When the result's query started."
      asOf: DateTime!
      "The whole result."
      data: ${view.field.type}
      ${view.key ? diffFieldsOf(view) : ''}
    }`;
  if (!view.key) return update;
  const fields = view.key.map((name) => print(nodeOf(rowTypeOf(view.field)?.getFields()[name])));
  return `${update} "Identifies a row of \`${view.name}\`." type ${typeNameOf(view, 'Key')} { ${fields.join('\n')} }`;
}

function feedTypesOf(feed: FeedDefinition): string {
  return `
    "A batch of \`${feed.name}\`, with the place to resume from."
    type ${typeNameOf(feed, 'Update')} {
      "Pass this as \`after\` to resume."
      cursor: String!
      "True while new rows may be missing, because ClickHouse fails or the table is on hold."
      stale: Boolean!
      "The new rows."
      data: ${feed.field.type}
    }`;
}

function viewsOf({ views, boards }: Declarations): View[] {
  return [...views, ...boards];
}

/** Reports each name that we generate and that is already taken. */
export function checkGeneratedNames(declarations: Declarations, report: Report): void {
  const { declared, feeds } = declarations;
  const views = viewsOf(declarations);
  const typeNames = new Set(Object.keys(declared.getTypeMap()));
  for (const definition of [...views, ...feeds]) {
    const { name, place, field } = definition;
    const view = views.find((other) => other === definition);
    const types = [typeNameOf(definition, 'Update'), ...(view?.key ? [typeNameOf(view, 'Key')] : [])];
    const reserved = view ? [] : field.args.filter((argument) => ['last', 'after'].includes(argument.name));
    const taken = [
      ...types.filter((type) => typeNames.has(type)).map((type) => `the type ${type}`),
      ...reserved.map((argument) => `the argument "${argument.name}"`),
      ...(declared.getSubscriptionType()?.getFields()[updatesFieldOf(name)] ? [updatesFieldOf(name)] : []),
    ];
    for (const type of types) typeNames.add(type);
    for (const what of taken) {
      report({
        place,
        message: `Livehouse adds ${what} for ${name}, but that name is taken.`,
        mend: 'Rename one of them.',
      });
    }
    if (view?.query && declared.getQueryType()?.getFields()[name]) {
      const mend = 'Rename that field, or add "query: false" to its directive.';
      report({ place, message: `Livehouse adds Query.${name}, but it is declared.`, mend });
    }
  }
}

/** Adds what each view and feed is served as: `vUpdates` and its types, `Query.v`, and a feed's `last`. */
export function expand(document: DocumentNode, declarations: Declarations): DocumentNode {
  const { declared, feeds } = declarations;
  const views = viewsOf(declarations);
  const subscriptionFields = [
    ...views.map((view) => twinOf(view, updatesFieldOf(view.name), `${typeNameOf(view, 'Update')}!`)),
    ...feeds.flatMap((feed) => [
      twinOf(feed, feed.name, `${feed.field.type}`, [LAST]),
      twinOf(feed, updatesFieldOf(feed.name), `${typeNameOf(feed, 'Update')}!`, [LAST, AFTER]),
    ]),
  ];
  if (subscriptionFields.length === 0) return document;
  const sdl = [
    `extend type ${declared.getSubscriptionType()} { ${subscriptionFields.join('\n')} }`,
    ...views.map(viewTypesOf),
    ...feeds.map(feedTypesOf),
  ];

  const query = declared.getQueryType();
  const twins = views
    .filter((view) => view.query)
    .map((view) => twinOf(view, view.name, `${view.field.type}`));
  if (twins.length > 0) sdl.push(`${query ? `extend type ${query}` : 'type Query'} { ${twins.join('\n')} }`);
  if (twins.length > 0 && !query && declared.astNode) sdl.push('extend schema { query: Query }');

  const replaced = new Set(feeds.map(({ field }) => field.astNode));
  const kept = visit(document, {
    [Kind.FIELD_DEFINITION]: (node) => (replaced.has(node) ? null : undefined),
  });
  return concatAST([kept, parse(sdl.join('\n'), { noLocation: true })]);
}
