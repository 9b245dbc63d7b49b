import fastify from 'fastify';
import mercurius from 'mercurius';
import { resolvers, typeDefs } from './peer-schema.ts';
import { port } from './shops.ts';

const app = fastify();
await app.register(mercurius, { schema: typeDefs, resolvers, subscription: true, jit: 1 });
app.get('/health', async () => 'ok');
await app.listen({ port, host: '127.0.0.1' });
