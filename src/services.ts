import type { Logger } from 'pino';
import { Registry } from 'prom-client';
import { Budget } from './budget.ts';
import { registerGauge } from './monitoring.ts';
import type { Settings } from './settings.ts';

/** What every long-lived part is given. Each part registers its own metrics. */
export interface Services {
  readonly settings: Settings;
  readonly log: Logger;
  readonly registry: Registry;
  readonly budget: Budget;
}

export function createServices(settings: Settings, log: Logger): Services {
  const registry = new Registry();
  const budget = new Budget(settings);
  registerGauge(registry, 'livehouse_client_bytes', 'Memory that is kept for clients.', () => budget.bytes);
  registerGauge(
    registry,
    'livehouse_client_bytes_limit',
    'The most that may be.',
    () => settings.memoryBytes,
  );
  return { settings, log, registry, budget };
}
