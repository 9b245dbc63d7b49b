import type { Database } from './database.ts';
import { databaseOver } from './request.ts';
import { type Limits, Server } from './server.ts';

/** ClickHouse with a deadline but without the guard: for commands and start-up checks. */
export function connect(url: string, limits: Limits): Database & { close(): Promise<void> } {
  const server = new Server(url, limits);
  const database = databaseOver(
    (request) => server.run(request, { name: 'command' }),
    async () => (await server.profile()).canSet,
  );
  return { ...database, close: () => server.close() };
}
