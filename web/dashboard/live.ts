import { type Client, createClient } from 'graphql-ws';
import type { State, Store } from 'livehouse/client';

type Health = Pick<State<unknown>, 'stale' | 'connection'>;

/** The worst state of any panel goes in the header. */
const BADGES: [badge: string, applies: (health: Health) => boolean][] = [
  ['Error', ({ connection }) => connection === 'closed'],
  ['Disconnected', ({ connection }) => connection === 'reconnecting'],
  ['Connecting', ({ connection }) => connection !== 'connected'],
  ['Stale', ({ stale }) => stale],
];

const healthByPanel = new Map<HTMLElement, Health>();

/** The stores reconnect, so the client need not. */
export function openSocket(): Client {
  return createClient({
    url: new URL('graphql', location.href).href.replace(/^http/, 'ws'),
    retryAttempts: 0,
  });
}

/** Dims a panel whose figures may be old. */
export function setStale(
  panel: HTMLElement,
  stale: boolean,
  connection: Health['connection'] = 'connected',
): void {
  panel.classList.toggle('stale', stale);
  healthByPanel.set(panel, { stale, connection });
  const [badge] = BADGES.find(([, applies]) => [...healthByPanel.values()].some(applies)) ?? ['Live'];
  if (document.body.dataset.state === badge) return;
  document.body.dataset.state = badge;
  document.querySelector('#status')?.replaceChildren(badge);
}

/** Draws a store's data whenever it is new, and keeps its panels' marks true. */
export function show<Data>(
  panels: readonly HTMLElement[],
  store: Store<Data | undefined>,
  draw: (data: Data) => void,
): void {
  let drawn: Data | undefined;
  store.subscribe(({ data, stale, errors: [error], connection }) => {
    if (data !== undefined && data !== drawn) draw(data);
    drawn = data;
    for (const panel of panels) {
      setStale(panel, stale, connection);
      if (error && connection !== 'reconnecting') panel.dataset.error = error.message;
      else delete panel.dataset.error;
    }
  });
}
