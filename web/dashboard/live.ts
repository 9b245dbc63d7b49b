import { createClient } from 'graphql-ws';
import { applyUpdate, type Diff, type Held } from '../../src/client.ts';

const RETRY_MS = 1000;
const PING_MS = 5000;

export const url = new URL('graphql', location.href).href.replace(/^http/, 'ws');
let connected = false;
let pongTimer: number | undefined;

/** One WebSocket for all panels. It reconnects for ever, and every subscription then starts afresh. */
const client = createClient({
  url,
  retryAttempts: Number.POSITIVE_INFINITY,
  shouldRetry: () => true,
  retryWait: () => new Promise((resolve) => setTimeout(resolve, RETRY_MS * (1 + Math.random()))),
  keepAlive: PING_MS,
  on: {
    connected: () => {
      connected = true;
    },
    closed: () => {
      connected = false;
      clearTimeout(pongTimer);
      for (const panel of document.querySelectorAll('section')) setStale(panel, true);
    },
    // A network can die without closing the socket. Only the missing pong tells.
    ping: (received) => {
      if (!received) pongTimer = window.setTimeout(() => client.terminate(), PING_MS);
    },
    pong: () => clearTimeout(pongTimer),
  },
});

/** Dims a panel whose figures may be old, and sums up all panels in the header. */
export function setStale(panel: Element, stale: boolean): void {
  panel.classList.toggle('stale', stale);
  const state = connected ? (document.querySelector('.stale') ? 'Stale' : 'Live') : 'Disconnected';
  if (document.body.dataset.state === state) return;
  document.body.dataset.state = state;
  document.querySelector('#status')?.replaceChildren(state);
}

/** Shows each value of one subscription field. If that ends, or `show` throws, it subscribes again. */
export async function watch<Value>(
  panels: readonly Element[],
  field: string,
  show: (value: Value) => void,
): Promise<void> {
  for (;;) {
    try {
      const query = `subscription { value: ${field} }`;
      for await (const { data } of client.iterate<{ value: Value & { stale?: boolean } }>({ query })) {
        if (data) show(data.value);
        for (const panel of panels) setStale(panel, !data || data.value.stale === true);
      }
    } catch (error) {
      console.warn(error);
    }
    for (const panel of panels) setStale(panel, true);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** Follows a keyed view by its diffs. `applyUpdate` throws if one was missed, which starts afresh. */
export function watchRows<Row extends object>(
  panel: Element,
  view: { field: string; key: keyof Row & string; select: string },
  show: (rows: readonly Row[]) => void,
): void {
  const { field, key, select } = view;
  const diff = `{ version baseVersion stale upserts { ${key} ${select} } deletes { ${key} } order { ${key} } }`;
  let held: Held<Row> | undefined;
  void watch<Diff<Row, keyof Row>>([panel], `${field} ${diff}`, (update) => {
    held = applyUpdate(held, update, [key]);
    show(held.rows);
  });
}
