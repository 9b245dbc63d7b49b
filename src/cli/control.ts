import { OperatorError } from '../errors.ts';
import { readSettings, type SettingsInput } from '../settings.ts';
import { DURATION_HINT, formatDuration, parseDurationMs } from '../units.ts';
import { type Control, findAdmin } from './admin-control.ts';

const UNHEARD = 'No gateway is listening on this Redis with this prefix.';

export async function notify(table: string, input: SettingsInput): Promise<void> {
  if ((await withControl(input, (control) => control.announce(table))) === 0) console.error(UNHEARD);
  console.log(`Announced an insert into ${table}.`);
}

export async function hold(
  table: string,
  { for: duration, ...input }: SettingsInput & { for: string },
): Promise<void> {
  const forMs = parseDurationMs(duration);
  if (!forMs) throw new OperatorError(`--for: expected ${DURATION_HINT}`);
  requireRead(table, await withControl(input, (control) => control.hold(table, forMs)));
  console.log(`Holding the views on ${table} for ${formatDuration(forMs)}.`);
}

export async function release(table: string, input: SettingsInput): Promise<void> {
  requireRead(table, await withControl(input, (control) => control.release(table)));
  console.log(`Released the views on ${table}.`);
}

/** A backfill script must stop at a misspelt name, and not go on to drop what viewers still see. */
function requireRead(table: string, isRead: boolean | undefined): void {
  if (isRead === undefined) console.error(UNHEARD);
  else if (!isRead) throw new OperatorError(`No running gateway has a view that reads ${table}.`);
}

async function withControl<T>(input: SettingsInput, act: (control: Control) => Promise<T>): Promise<T> {
  const settings = readSettings(input);
  if (settings.redisUrl) {
    const control = await (await import('../cluster/remote-control.ts')).remoteControl(settings);
    return act(control).finally(() => control.close());
  }
  return act(findAdmin(input, 'set REDIS_URL or LIVEHOUSE_ADMIN_TOKEN'));
}
