import { createClient } from 'graphql-ws';
import { setStale, url } from './live.ts';
import { count, element } from './widgets.ts';

const SAMPLE_MS = 1000;
const SAMPLES = 5;
const CROWD = 100;

const panel = element('#load');

async function takeSample(): Promise<Record<'atMs' | 'messages' | 'queries' | 'subscribers', number>> {
  const response = await fetch('metrics', { signal: AbortSignal.timeout(SAMPLES * SAMPLE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  const lines = (await response.text()).split('\n');
  const sum = (name: string): number =>
    lines
      .filter((line) => line.startsWith(`livehouse_${name}`))
      .reduce((total, line) => total + Number(line.split(' ').at(-1)), 0);
  return {
    atMs: performance.now(),
    messages: sum('messages_total'),
    queries: sum('queries_total'),
    subscribers: sum('subscribers'),
  };
}

let samples: Awaited<ReturnType<typeof takeSample>>[] = [];
setInterval(async () => {
  const last = await takeSample().catch(() => undefined);
  setStale(panel, !last);
  // The counters start again when the gateway does.
  samples = last ? [...samples.filter(({ queries }) => queries <= last.queries), last].slice(-SAMPLES) : [];
  const [first] = samples;
  if (!last || !first || first === last) return;
  element('#subscribers').textContent = count(last.subscribers);
  for (const name of ['messages', 'queries'] as const) {
    element(`#${name}`).textContent = count((1000 * (last[name] - first[name])) / (last.atMs - first.atMs));
  }
}, SAMPLE_MS);

// More subscribers to the same panels, on a socket of their own, until the page is closed.
element('button', panel).addEventListener('click', () => {
  const crowd = createClient({ url });
  const sink = { next(): void {}, complete(): void {}, error: console.warn };
  for (let index = 0; index < CROWD; index++)
    crowd.subscribe({ query: 'subscription { sale { total { revenue orders } regions { region } } }' }, sink);
});
