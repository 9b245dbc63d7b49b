import type { CodegenConfig } from '@graphql-codegen/cli';

const config: CodegenConfig = {
  generates: {
    'src/generated/directives.ts': {
      schema: 'schema/livehouse.graphql',
      plugins: ['typescript', 'typescript-resolvers'],
      config: { useTypeImports: true, defaultScalarType: 'unknown' },
    },
  },
};

export default config;
