// Loaded into every server with `--import`, so that each reports on its own process in the same way.
import cluster from 'node:cluster';
import { readFile, writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';

const inspector = new Session();

/** Linux counts it in hundredths of a second. */
async function cpuMicrosOf(pid: number | undefined): Promise<number> {
  const fields = (await readFile(`/proc/${pid}/stat`, 'utf8')).split(' ');
  return (Number(fields[13]) + Number(fields[14])) * 10_000;
}

const probe = {
  async cpuMicros(): Promise<number> {
    const { user, system } = process.cpuUsage();
    return (
      await Promise.all(
        Object.values(cluster.workers ?? {}).map((worker) => cpuMicrosOf(worker?.process.pid)),
      )
    ).reduce((sum, micros) => sum + micros, user + system);
  },
  async memory(): Promise<NodeJS.MemoryUsage> {
    globalThis.gc?.();
    return process.memoryUsage();
  },
  async startProfile(): Promise<void> {
    inspector.connect();
    await inspector.post('Profiler.enable');
    await inspector.post('Profiler.start');
  },
  async saveProfile(path: string): Promise<void> {
    const { profile } = await inspector.post('Profiler.stop');
    inspector.disconnect();
    await writeFile(path, JSON.stringify(profile));
  },
};

export type Probe = typeof probe;

// A worker's channel is its parent's business.
if (cluster.isPrimary) {
  process.on('message', async ([name, path]: [keyof Probe, string]) =>
    process.send?.([await probe[name](path)]),
  );
  process.on('disconnect', () => process.exit());
}
