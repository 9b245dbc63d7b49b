import { messageOf, OperatorError } from '../errors.ts';
import { readSettings, type Settings, type SettingsInput } from '../settings.ts';
import { DURATION_HINT, formatDuration, parseDurationMs } from '../units.ts';
import { findRunning, type Running } from './running.ts';

interface Control {
  announce(table: string): Promise<unknown>;
  hold(table: string, forMs: number): Promise<unknown>;
  release(table: string): Promise<unknown>;
  close?(): unknown;
}

const ADMIN_TIMEOUT_MS = 10_000;

export async function notify(table: string, input: SettingsInput): Promise<void> {
  await withControl(input, (control) => control.announce(table));
  console.log(`Announced an insert into ${table}.`);
}

export async function hold(
  table: string,
  { for: duration, ...input }: SettingsInput & { for: string },
): Promise<void> {
  const forMs = parseDurationMs(duration);
  if (!forMs) throw new OperatorError(`--for: expected ${DURATION_HINT}`);
  await withControl(input, (control) => control.hold(table, forMs));
  console.log(`Holding the views on ${table} for ${formatDuration(forMs)}.`);
}

export async function release(table: string, input: SettingsInput): Promise<void> {
  await withControl(input, (control) => control.release(table));
  console.log(`Released the views on ${table}.`);
}

async function withControl(input: SettingsInput, act: (control: Control) => Promise<unknown>): Promise<void> {
  const settings = readSettings(input);
  const control: Control = settings.redisUrl
    ? await (await import('../cluster/remote-control.ts')).remoteControl(settings)
    : adminControl(configuredGateway(settings) ?? findRunning(input.port)?.gateway);
  await act(control).finally(() => control.close?.());
}

function configuredGateway({ host, port, adminToken }: Settings): Running['gateway'] {
  return adminToken
    ? { url: `http://${host.includes(':') ? `[${host}]` : host}:${port}`, adminToken }
    : undefined;
}

function adminControl(gateway: Running['gateway']): Control {
  if (!gateway) {
    throw new OperatorError(
      'No gateway: set REDIS_URL or LIVEHOUSE_ADMIN_TOKEN, or run `livehouse dev` in this folder.',
    );
  }
  const { origin } = new URL(gateway.url);
  const post = async (action: string, body: object): Promise<void> => {
    const response = await fetch(`${origin}/admin/${action}`, {
      method: 'POST',
      headers: { Authorization: `Bearer ${gateway.adminToken}`, 'Content-Type': 'application/json' },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(ADMIN_TIMEOUT_MS),
    }).catch((error) => {
      throw new OperatorError(
        `The gateway at ${origin} is not answering: ${messageOf(error.cause ?? error)}`,
      );
    });
    if (response.ok) return;
    throw new OperatorError(
      `The gateway at ${origin} refused (${response.status}): ${(await response.text()).trim()}`,
    );
  };
  return {
    announce: (table) => post('notify', { table }),
    hold: (table, forMs) => post('hold', { table, for: formatDuration(forMs) }),
    release: (table) => post('release', { table }),
  };
}
