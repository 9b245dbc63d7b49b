import { execFileSync } from 'node:child_process';
import type { CodegenConfig } from '@graphql-codegen/cli';

const PRINT_SCHEMA = ['--import=tsx/esm', 'src/cli/main.ts', 'schema', '--schema', 'schema/demo'];

const config: CodegenConfig = {
  generates: {
    'src/generated/directives.ts': {
      schema: 'schema/livehouse.graphql',
      plugins: ['typescript', 'typescript-resolvers'],
      config: { useTypeImports: true, defaultScalarType: 'unknown' },
    },
    // As a client of the demo would do it: operations typed by the public schema.
    'test/generated/demo.ts': {
      schema: execFileSync(process.execPath, PRINT_SCHEMA, { encoding: 'utf8' }),
      documents: 'test/cli/demo.graphql',
      plugins: ['typescript-operations', 'typed-document-node'],
      config: {
        useTypeImports: true,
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
