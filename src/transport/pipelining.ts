import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { accountOf, type Charge } from '../budget.ts';
import type { Endpoint } from './endpoint.ts';
import { requestBytes } from './request-memory.ts';

/** How many requests may wait on one connection. Node itself would read any number. */
const MAX_PIPELINED = 64;

/**
 * Gives a function that puts a pipelined request off until the answers before it have been sent, so that no
 * answer is made for a client that does not read. If too many wait, the connection is closed: a refusal could
 * only be sent after their answers.
 */
export function createPipeline({
  budget,
  addressOf,
}: Endpoint): (request: IncomingMessage, response: ServerResponse, serve: () => void) => void {
  const waitingBySocket = new WeakMap<Socket, Set<Charge>>();

  function waitingOn(socket: Socket): Set<Charge> {
    const known = waitingBySocket.get(socket);
    if (known) return known;
    const waiting = new Set<Charge>();
    waitingBySocket.set(socket, waiting);
    socket.once('close', () => {
      for (const charge of waiting) charge.release();
    });
    return waiting;
  }

  return (request, response, serve) => {
    const { socket } = request;
    if (response.socket) return serve();
    if (socket.destroyed) return;
    const waiting = waitingOn(socket);
    const clientId = accountOf(addressOf(request), 'incoming');
    if (waiting.size >= MAX_PIPELINED || budget.refusal(clientId)) return void socket.destroy();
    const charge = budget.charge(clientId, requestBytes(request));
    waiting.add(charge);
    // Node is still handing the socket over when it says so.
    response.once('socket', () =>
      process.nextTick(() => {
        waiting.delete(charge);
        charge.release();
        if (!socket.destroyed) serve();
      }),
    );
  };
}
