import { watchLive } from 'livehouse/client';
import { readMetrics } from '../shared/metrics.ts';
import { openSocket, setStale } from './live.ts';
import { count, element } from './widgets.ts';

const SAMPLE_MS = 1000;
const SAMPLES = 5;
const CROWD = 100;

const panel = element('#load');

async function takeSample(): Promise<Record<'atMs' | 'messages' | 'queries' | 'subscribers', number>> {
  const sum = await readMetrics();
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
  const crowd = openSocket();
  for (let index = 0; index < CROWD; index++)
    watchLive(crowd, 'subscription { sale { total { revenue orders } regions { region } } }').subscribe(
      () => {},
    );
});
