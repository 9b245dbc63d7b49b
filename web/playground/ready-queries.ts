import {
  type IntrospectionField,
  type IntrospectionInputValue,
  type IntrospectionQuery,
  type IntrospectionType,
  type IntrospectionTypeRef,
  parse,
  print,
} from 'graphql';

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
};

/** A subscription that runs as it is, for each view and feed. */
export function readyQueries({ __schema: schema }: IntrospectionQuery): string[] {
  const types = new Map(schema.types.map((type) => [type.name, type]));
  const root = types.get(schema.subscriptionType?.name ?? '');
  const fields = root?.kind === 'OBJECT' ? root.fields : [];
  const byName = new Map(fields.map((field) => [field.name, field]));
  const twinOf = ({ name }: IntrospectionField): IntrospectionField | undefined =>
    byName.get(`${name}Updates`);
  const twins = new Set(fields.map(twinOf));

  return fields
    .filter((field) => !twins.has(field))
    .map((field) => {
      // A feed is silent until its next row, unless it is asked for the last ones.
      const isFeed = ['last', 'after'].every((name) => twinOf(field)?.args.some((arg) => arg.name === name));
      const body = select(types, field, 1, isFeed ? ['last: 10'] : []);
      const about = field.description?.replace(/^/gm, '# ').concat('\n') ?? '';
      return `${about}${print(parse(`subscription ${field.name} { ${body} }`))}\n`;
    });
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
