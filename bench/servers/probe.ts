// Loaded into every server with `--import`, so that each reports on its own process in the same way.
import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';

const inspector = new Session();

const probe = {
  async cpuMicros(): Promise<number> {
    const { user, system } = process.cpuUsage();
    return user + system;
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

process.on('message', async ([name, path]: [keyof Probe, string]) =>
  process.send?.([await probe[name](path)]),
);
process.on('disconnect', () => process.exit());
