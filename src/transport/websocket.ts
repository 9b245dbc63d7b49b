import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { CloseCode, GRAPHQL_TRANSPORT_WS_PROTOCOL, handleProtocols } from 'graphql-ws';
import { type WebSocket, WebSocketServer } from 'ws';
import { accountOf } from '../budget.ts';
import type { ClientError } from '../errors.ts';
import { createLogPace } from '../monitoring.ts';
import { DEFLATE_HEADER, offersDeflate } from './compression.ts';
import type { Endpoint } from './endpoint.ts';
import type { StartOperation } from './start-operation.ts';
import { closeSocket, TRY_AGAIN_LATER, WebSocketSession } from './websocket-session.ts';

export type Upgrade = (request: IncomingMessage, stream: Duplex, head: Buffer, refusal?: ClientError) => void;

function refuse(socket: WebSocket, stream: Duplex, code: number, reason: string): void {
  closeSocket(socket, code, reason);
  stream.once('finish', () => stream.destroy()).end();
}

/** Accepts WebSockets. A refusal comes as a close code, because clients retry those. */
export function createWebSocketTransport(endpoint: Endpoint, start: StartOperation): Upgrade {
  const { settings, log, budget, connections } = endpoint;
  const logError = (error: Error): void => log.debug({ cause: error.message }, 'WebSocket failed');
  const server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    perMessageDeflate: false,
    autoPong: false,
    maxPayload: settings.maxRequestBytes,
    // A client whose offer is not taken up fails the handshake, and would never learn why.
    handleProtocols: (offered) => handleProtocols(offered) || ([...offered][0] ?? false),
  });
  const mayLog = createLogPace();
  const deflates = ({ headers }: IncomingMessage): boolean =>
    settings.compression && offersDeflate(headers['sec-websocket-extensions']);
  server.on('headers', (headers, request) => deflates(request) && headers.push(DEFLATE_HEADER));

  function refuseProtocol(socket: WebSocket, stream: Duplex): void {
    const reason = `Subprotocol not acceptable: use ${GRAPHQL_TRANSPORT_WS_PROTOCOL}, as the graphql-ws package does.`;
    if (mayLog())
      log.warn({ offered: socket.protocol.slice(0, 100) }, 'a WebSocket client speaks another protocol');
    refuse(socket, stream, CloseCode.SubprotocolNotAcceptable, reason);
  }

  return (request, stream, head, notReady) =>
    server.handleUpgrade(request, stream, head, (socket) => {
      socket.on('error', logError);
      const refusal =
        notReady ??
        connections.refusal() ??
        budget.refusal(accountOf(endpoint.addressOf(request), 'incoming'));
      if (refusal) refuse(socket, stream, TRY_AGAIN_LATER, `${refusal.code}: ${refusal.message}`);
      else if (socket.protocol === GRAPHQL_TRANSPORT_WS_PROTOCOL)
        new WebSocketSession(endpoint, start, socket, stream, request, deflates(request));
      else refuseProtocol(socket, stream);
    });
}
