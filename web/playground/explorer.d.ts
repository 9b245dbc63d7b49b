declare module 'graphiql-explorer' {
  import type { GraphQLSchema } from 'graphql';
  import type { ComponentType } from 'react';

  export const Explorer: ComponentType<{
    schema: GraphQLSchema;
    query: string;
    onEdit(query: string): void;
    explorerIsOpen: boolean;
    showAttribution: boolean;
    width: string;
  }>;
}
