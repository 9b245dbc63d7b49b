import {
  type GraphQLArgument,
  type GraphQLNamedType,
  type GraphQLSchema,
  type GraphQLType,
  getNamedType,
  isEnumType,
  print,
} from 'graphql';
import { type ReactNode, useState } from 'react';

interface Member {
  readonly name: string;
  readonly description?: string | null;
  readonly deprecationReason?: string | null;
  readonly type?: GraphQLType;
  readonly args?: readonly GraphQLArgument[];
  readonly default?: GraphQLArgument['default'];
}

function membersOf(type: GraphQLNamedType): readonly Member[] {
  return isEnumType(type) ? type.getValues() : 'getFields' in type ? Object.values(type.getFields()) : [];
}

/** The schema's types with their descriptions. It starts at the root types, and each type is a link. */
export function Docs({ schema }: { schema: GraphQLSchema }): ReactNode {
  const [trail, setTrail] = useState<readonly string[]>([]);
  const opened = schema.getType(trail.at(-1) ?? '');
  const types = opened
    ? [opened]
    : [schema.getSubscriptionType(), schema.getMutationType(), schema.getQueryType()];

  function describe({
    name,
    description,
    deprecationReason,
    type,
    args = [],
    default: fallback,
  }: Member): ReactNode {
    return (
      <li key={name}>
        <code>
          <b>{name}</b>
          {type && ': '}
          {type && (
            <button
              type="button"
              className="link"
              onClick={() => setTrail([...trail, getNamedType(type).name])}
            >
              {String(type)}
            </button>
          )}
          {fallback?.literal && ` = ${print(fallback.literal)}`}
        </code>
        {description && <p className="hint">{description}</p>}
        {deprecationReason && <p className="hint">Deprecated: {deprecationReason}</p>}
        {args.length > 0 && <ul>{args.map(describe)}</ul>}
      </li>
    );
  }

  return (
    <div className="docs">
      {trail.length > 0 && (
        <button type="button" onClick={() => setTrail(trail.slice(0, -1))}>
          Back
        </button>
      )}
      {types.map(
        (type) =>
          type && (
            <section key={type.name}>
              <h3>{type.name}</h3>
              {type.description && <p className="hint">{type.description}</p>}
              <ul>{membersOf(type).map(describe)}</ul>
            </section>
          ),
      )}
    </div>
  );
}
