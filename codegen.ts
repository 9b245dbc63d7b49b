import type { CodegenConfig } from '@graphql-codegen/cli';
import { loadCatalog } from './src/catalog/load-catalog.ts';
import { printPublicSchema } from './src/catalog/print-schema.ts';

const config: CodegenConfig = {
  generates: {
    'src/generated/directives.ts': {
      schema: 'schema/livehouse.graphql',
      plugins: ['typescript', 'typescript-resolvers'],
      config: { useTypeImports: true, defaultScalarType: 'unknown' },
    },
    // As a client of the demo would do it: operations typed by the public schema.
    'test/generated/demo.ts': {
      schema: printPublicSchema(loadCatalog('schema/demo')),
      documents: 'test/cli/demo.graphql',
      plugins: ['typescript', 'typescript-operations', 'typed-document-node'],
      config: {
        useTypeImports: true,
        onlyOperationTypes: true,
        skipTypename: true,
        strictScalars: true,
        scalars: {
          BigInt: 'string',
          Decimal: 'string',
          DateTime: 'string',
          Date: 'string',
          TimeZone: 'string',
          JSON: 'unknown',
        },
      },
    },
  },
};

export default config;
