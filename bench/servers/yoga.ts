// Yoga with graphql-ws. With the argument `tuned`, it compiles operations and does not count a body's bytes.
// With `deflate`, `ws` compresses.
import { createServer } from 'node:http';
import { useGraphQlJit } from '@envelop/graphql-jit';
import type { ExecutionArgs } from 'graphql';
import { useServer } from 'graphql-ws/use/ws';
import { createSchema, createYoga, type Plugin } from 'graphql-yoga';
import { WebSocketServer } from 'ws';
import { resolvers, typeDefs } from './peer-schema.ts';
import { port } from './shops.ts';

const yoga = createYoga({
  schema: createSchema({ typeDefs, resolvers }),
  logging: false,
  ...(process.argv.includes('tuned') && { plugins: [useGraphQlJit() as Plugin], maxRequestBodySize: false }),
});
const server = createServer(yoga);

type Enveloped = ReturnType<typeof yoga.getEnveloped>;
const executorOf = (args: ExecutionArgs): Enveloped => args.rootValue as Enveloped;

useServer(
  {
    execute: (args) => executorOf(args).execute(args),
    subscribe: (args) => executorOf(args).subscribe(args),
    async onSubscribe(context, _id, params) {
      const { schema, parse, validate, contextFactory, execute, subscribe } = yoga.getEnveloped({
        ...context,
        params,
      });
      const document = parse(params.query);
      const errors = validate(schema, document);
      if (errors.length > 0) return errors;
      const contextValue = await contextFactory();
      return {
        schema,
        document,
        contextValue,
        variableValues: params.variables,
        rootValue: { execute, subscribe },
      };
    },
  },
  new WebSocketServer({ server, path: '/graphql', perMessageDeflate: process.argv.includes('deflate') }),
);
server.listen(port, '127.0.0.1');
