import { Gauge, type Registry } from 'prom-client';

/** A failure that repeats is logged at most this often. */
const LOG_INTERVAL_MS = 10_000;

/** A gauge that is read when the metrics are. */
export function registerGauge(registry: Registry, name: string, help: string, read: () => number): void {
  new Gauge({
    name,
    help,
    registers: [registry],
    collect(): void {
      this.set(read());
    },
  });
}

/** The same with a series for each of some named things, as they are at the time. */
export function registerGauges<Thing extends { readonly name: string }>(
  registry: Registry,
  label: string,
  things: () => readonly Thing[],
  gauges: Readonly<Record<string, readonly [help: string, read: (thing: Thing) => number]>>,
): void {
  for (const [name, [help, read]] of Object.entries(gauges)) {
    new Gauge({
      name,
      help,
      registers: [registry],
      labelNames: [label],
      collect(): void {
        this.reset();
        for (const thing of things()) this.set({ [label]: thing.name }, read(thing));
      },
    });
  }
}

/** Gives a test that passes when it is time to log a repeating failure again. */
export function createLogPace(): () => boolean {
  let quietUntilMs = 0;
  return () => {
    if (performance.now() < quietUntilMs) return false;
    quietUntilMs = performance.now() + LOG_INTERVAL_MS;
    return true;
  };
}
