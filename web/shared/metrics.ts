const TIMEOUT_MS = 5000;

/** Fetches the gateway's metrics. Gives the way to sum one of them, over all views or for one. */
export async function readMetrics(): Promise<(name: string, view?: string) => number> {
  const response = await fetch('metrics', { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(response.statusText);
  const lines = (await response.text()).split('\n');
  return (name, view) =>
    lines
      .filter((line) => line.split(/[{ ]/, 1)[0] === `livehouse_${name}`)
      .filter((line) => view === undefined || line.includes(`view="${view}"`))
      .reduce((total, line) => total + Number(line.split(' ').at(-1)), 0);
}
