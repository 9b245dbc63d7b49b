import { type Client, createClient } from 'graphql-ws';
import type { Result } from 'livehouse/client';

const TOKEN = 'livehouse:token';

/** The page is served at the gateway's own path, whatever prefix a proxy has put before it. */
const url = location.origin + location.pathname;

/** The token lasts as long as the browser's tab. */
export const token = {
  get: (): string => sessionStorage.getItem(TOKEN) ?? '',
  set: (text: string): void => sessionStorage.setItem(TOKEN, text.trim().replace(/^bearer\s+/i, '')),
};

/** A tab's own `Authorization` wins over the token. */
function withToken(own: HeadersInit): Record<string, string> {
  const headers = new Headers(own);
  if (token.get() && !headers.has('authorization')) headers.set('authorization', `Bearer ${token.get()}`);
  return Object.fromEntries(headers);
}

/** A failure to get an answer is given as a result with an error. */
export async function post(
  payload: object,
  headers: HeadersInit = {},
  signal?: AbortSignal,
): Promise<Result> {
  try {
    const all = { 'content-type': 'application/json', ...withToken(headers) };
    const response = await fetch(url, {
      method: 'POST',
      headers: all,
      body: JSON.stringify(payload),
      signal,
    });
    return await response.json().catch(() => Promise.reject(new Error(`HTTP ${response.status}`)));
  } catch (error) {
    const message = `The gateway did not answer: ${(error as Error).message}`;
    return { errors: [{ message, extensions: { code: 'UNAVAILABLE' } }] };
  }
}

/** A browser can send no headers with a WebSocket, so they go in its first message. */
export function openSocket(headers: HeadersInit): Client {
  const connectionParams = (): Record<string, unknown> => ({ headers: withToken(headers) });
  return createClient({ url: url.replace(/^http/, 'ws'), connectionParams, retryAttempts: 0 });
}
