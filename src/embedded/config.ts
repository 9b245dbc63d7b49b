import { dirname } from 'node:path';
import { digest } from '../digest.ts';

/** ClickHouse's XML configuration as an object. An array repeats its element. */
export interface Config {
  readonly [element: string]: string | number | Config | readonly Config[];
}

export const USER = 'livehouse';

/**
 * The engine logs itself in as `default`, who has no password and can read any local file, so any web page
 * could too. Hence no request reaches the query handler unless it carries exactly our credentials.
 */
export function lockedConfig(file: string, password: string): Config {
  const Authorization = `Basic ${btoa(`${USER}:${password}`)}`;
  return {
    users_config: file,
    // An embedded server has no UUID, so this is what tells two of them apart.
    display_name: `embedded-${digest(dirname(dirname(file))).slice(0, 8)}`,
    users: { default: { password: '' }, [USER]: { password } },
    profiles: { default: {} },
    http_handlers: {
      rule: [
        { url: '/ping', handler: { type: 'ping' } },
        { headers: { Authorization }, handler: { type: 'dynamic_query_handler' } },
      ],
    },
  };
}

export function toXml(config: Config): string {
  return Object.entries(config)
    .flatMap(([name, values]) => [values].flat().map((value) => `<${name}>${contentOf(value)}</${name}>`))
    .join('');
}

function contentOf(value: string | number | Config): string {
  if (typeof value === 'object') return toXml(value);
  return String(value).replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
}
