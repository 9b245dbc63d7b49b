declare module 'graphiql-explorer' {
  import type { GraphQLArgument, GraphQLLeafType, GraphQLSchema, ValueNode } from 'graphql';
  import type { ComponentType } from 'react';

  export const Explorer: ComponentType<{
    schema: GraphQLSchema;
    query: string;
    onEdit(query: string): void;
    getDefaultScalarArgValue(field: unknown, arg: GraphQLArgument, type: GraphQLLeafType): ValueNode;
    explorerIsOpen: boolean;
    showAttribution: boolean;
    width: string;
  }> & { defaultValue(type: GraphQLLeafType): ValueNode };
}
