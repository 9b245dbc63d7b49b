import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import type { Settings } from './settings.ts';

/** What every long-lived part is given. Each part registers its own metrics. */
export interface Services {
  readonly settings: Settings;
  readonly log: Logger;
  readonly registry: Registry;
}
