import { addResolversToSchema } from '@graphql-tools/schema';
import type { IResolvers } from '@graphql-tools/utils';
import {
  GraphQLError,
  type GraphQLScalarTypeConfig,
  type GraphQLSchema,
  isScalarType,
  Kind,
  print,
} from 'graphql';
import { isExactNumber } from '../clickhouse/values/numbers.ts';

/** Under these names `addResolversToSchema` also sets `coerceOutputValue` and `coerceInputValue`. Executors differ in which they call. */
type Coercion = Pick<GraphQLScalarTypeConfig<unknown, unknown>, 'serialize' | 'parseValue' | 'parseLiteral'>;

/** A scalar that travels as text both ways. Whether the text fits is judged against the column's type. */
function textScalar(name: string, { takesNumbers }: { takesNumbers: boolean }): Coercion {
  return {
    // Rows hold text already. The rest is for the user's resolvers.
    serialize: (value) =>
      value instanceof Date ? value.toISOString().slice(0, name === 'Date' ? 10 : undefined) : String(value),
    parseValue(value): string {
      if (typeof value === 'string') return value;
      if (!takesNumbers || typeof value !== 'number') throw new GraphQLError(`${name} takes a string.`);
      if (isExactNumber(value)) return String(value);
      throw new GraphQLError(`This ${name} has too many digits for a JSON number. Send it as a string.`);
    },
    parseLiteral(node): string {
      if (node.kind === Kind.STRING) return node.value;
      if (takesNumbers && (node.kind === Kind.INT || node.kind === Kind.FLOAT)) return node.value;
      throw new GraphQLError(`${name} takes a string, not ${print(node)}.`, { nodes: node });
    },
  };
}

const SCALARS = {
  BigInt: textScalar('BigInt', { takesNumbers: true }),
  Decimal: textScalar('Decimal', { takesNumbers: true }),
  DateTime: textScalar('DateTime', { takesNumbers: false }),
  Date: textScalar('Date', { takesNumbers: false }),
  TimeZone: textScalar('TimeZone', { takesNumbers: false }),
};

export function isOurScalar(name: string): boolean {
  return Object.hasOwn(SCALARS, name);
}

/** Gives our scalars their behaviour, in place, and so those among the user's resolvers. */
export function withScalars(schema: GraphQLSchema, resolvers: IResolvers = {}): GraphQLSchema {
  const theirs = Object.entries(resolvers).filter(([name]) => isScalarType(schema.getType(name)));
  return addResolversToSchema({
    schema,
    resolvers: { ...Object.fromEntries(theirs), ...SCALARS },
    updateResolversInPlace: true,
    resolverValidationOptions: { requireResolversToMatchSchema: 'ignore' },
  });
}
