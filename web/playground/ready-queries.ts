import {
  type IntrospectionField,
  type IntrospectionInputValue,
  type IntrospectionQuery,
  type IntrospectionType,
  type IntrospectionTypeRef,
  parse,
  print,
} from 'graphql';
import { isFeed } from './operation.ts';

export interface ReadyQuery {
  /** The same for a field on every load of the page. */
  readonly id: string;
  readonly query: string;
}

type Types = ReadonlyMap<string, IntrospectionType>;

/** A view, its rows, and what they look up. Deeper levels are a click away in the explorer. */
const MAX_DEPTH = 3;
const today = new Date().toISOString().slice(0, 10);
const SAMPLES: Record<string, string> = {
  Int: '1',
  Float: '1',
  Boolean: 'true',
  String: '""',
  Date: `"${today}"`,
  DateTime: `"${today}T00:00:00Z"`,
  JSON: '{}',
  TimeZone: JSON.stringify(Intl.DateTimeFormat().resolvedOptions().timeZone),
};

/** An operation that runs as it is, for each view, board, feed and mutation. */
export function readyQueries({ __schema: schema }: IntrospectionQuery): ReadyQuery[] {
  const types = new Map(schema.types.map((type) => [type.name, type]));
  const fieldsOf = (root: { name: string } | null | undefined): readonly IntrospectionField[] => {
    const type = types.get(root?.name ?? '');
    return type?.kind === 'OBJECT' ? type.fields : [];
  };
  const streams = new Map(fieldsOf(schema.subscriptionType).map((field) => [field.name, field]));
  const twinOf = ({ name }: IntrospectionField): IntrospectionField | undefined =>
    streams.get(`${name}Updates`);
  const twins = new Set([...streams.values()].map(twinOf));

  function ready(
    kind: string,
    field: IntrospectionField,
    rest = `{ ${select(types, field, 1)} }`,
  ): ReadyQuery {
    const about = field.description?.replace(/^/gm, '# ').concat('\n') ?? '';
    return {
      id: `${kind} ${field.name}`,
      query: `${about}${print(parse(`${kind} ${field.name} ${rest}`))}\n`,
    };
  }

  /** A feed is silent until its next row, unless it is asked for the last ones. `$after` lets it resume. */
  function subscriptionTo(field: IntrospectionField): ReadyQuery {
    const twin = twinOf(field);
    if (!twin || !isFeed(twin)) return ready('subscription', field);
    return ready(
      'subscription',
      field,
      `($after: String) { ${select(types, twin, 0, ['last: 10', 'after: $after'])} }`,
    );
  }

  return [
    ...[...streams.values()].filter((field) => !twins.has(field)).map(subscriptionTo),
    ...fieldsOf(schema.mutationType).map((field) => ready('mutation', field)),
  ];
}

function select(types: Types, field: IntrospectionField, depth: number, more: string[] = []): string {
  const args = [...assignments(types, field.args), ...more];
  const head = args.length > 0 ? `${field.name}(${args})` : field.name;
  const type = namedType(types, field.type);
  if (type.kind === 'SCALAR' || type.kind === 'ENUM') return head;
  if (depth > MAX_DEPTH) return '';
  const children = 'fields' in type ? type.fields.filter((child) => !child.isDeprecated) : [];
  const selection = children.map((child) => select(types, child, depth + 1)).join(' ');
  return `${head} { ${selection.trim() || '__typename'} }`;
}

/** Defaults are written out, as they are what people try changing first. */
function assignments(types: Types, inputs: readonly IntrospectionInputValue[]): string[] {
  return inputs
    .filter(({ type, defaultValue }) => defaultValue || type.kind === 'NON_NULL')
    .map(({ name, type, defaultValue }) => `${name}: ${defaultValue ?? sample(types, type)}`);
}

function sample(types: Types, reference: IntrospectionTypeRef): string {
  if (reference.kind === 'NON_NULL') return sample(types, reference.ofType);
  if (reference.kind === 'LIST') return `[${sample(types, reference.ofType)}]`;
  const type = namedType(types, reference);
  if (type.kind === 'ENUM') return type.enumValues[0]?.name ?? 'null';
  if (type.kind === 'INPUT_OBJECT') return `{${assignments(types, type.inputFields)}}`;
  return SAMPLES[type.name] ?? '"1"';
}

function namedType(types: Types, reference: IntrospectionTypeRef): IntrospectionType {
  return 'name' in reference && reference.name
    ? (types.get(reference.name) as IntrospectionType)
    : namedType(types, (reference as { ofType: IntrospectionTypeRef }).ofType);
}
