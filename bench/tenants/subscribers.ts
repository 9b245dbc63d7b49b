import { createClient } from 'graphql-ws';
import { WebSocket } from 'ws';
import type { Server } from '../server.ts';

/** Stock clients on one server, which are closed together. */
export class Subscribers implements AsyncDisposable {
  readonly #clients: ReturnType<typeof createClient>[] = [];

  constructor(private readonly server: Server) {}

  /** Opens a socket. The function that it gives subscribes on it, and resolves at the first result. */
  connect(
    token?: string,
  ): <Data>(query: string, variables: object, show: (data: Data) => void) => Promise<void> {
    const url = `ws://127.0.0.1:${this.server.port}/graphql`;
    const client = createClient({ url, webSocketImpl: WebSocket, connectionParams: { token } });
    this.#clients.push(client);
    return (query, variables, show) =>
      new Promise((resolve, reject) => {
        client.subscribe(
          { query, variables: { ...variables } },
          {
            next({ data, errors }) {
              if (errors) throw new Error(errors[0]?.message);
              show(data as Parameters<typeof show>[0]);
              resolve();
            },
            error: reject,
            complete() {},
          },
        );
      });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#clients.map((client) => client.dispose()));
    await this.server[Symbol.asyncDispose]();
  }
}
