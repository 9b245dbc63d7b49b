import { type Command, Option } from 'commander';
import { suggestionList } from 'graphql/jsutils/suggestionList.js';
import { flagOf, SETTINGS, type SettingName, type SettingsInput, variableOf } from '../settings.ts';

/** The settings that a command takes, and what differs for it. */
export interface Flags {
  readonly names: readonly SettingName[];
  readonly defaults?: SettingsInput;
  readonly descriptions?: Partial<Record<SettingName, string>>;
}

export const ALL_SETTINGS = Object.keys(SETTINGS) as SettingName[];

/**
 * Gives a command a flag for each of these settings. Before its action runs, their environment variables
 * fill in for missing flags; an empty variable counts as unset. Help shows defaults, and never a given value.
 */
export function addFlags(command: Command, { names, defaults = {}, descriptions = {} }: Flags): Command {
  for (const name of names) {
    const { def, description } = SETTINGS[name];
    const fallback = defaults[name] ?? ('defaultValue' in def ? def.defaultValue : undefined);
    for (const option of optionsFor(name, descriptions[name] ?? description, fallback))
      command.addOption(option);
  }
  return command.hook('preAction', () => {
    warnOfMisspeltVariables();
    for (const name of names) {
      const value = command.getOptionValue(name) ?? (process.env[variableOf(name)] || defaults[name]);
      if (value !== undefined) command.setOptionValue(name, value);
    }
  });
}

/** The default's type tells a switch from a list from a single value. */
function optionsFor(name: SettingName, description: string | undefined, fallback: unknown): Option[] {
  const flag = flagOf(name);
  const shown = String(fallback || '') && `default: ${fallback}, `;
  const help = `${description} (${shown}env: ${variableOf(name)})`;
  if (typeof fallback === 'boolean') {
    return [
      new Option(flag, help),
      new Option(flag.replace('--', '--no-'), 'Switch that off').hideHelp(!fallback),
    ];
  }
  if (Array.isArray(fallback)) {
    return [
      new Option(`${flag} <list>`, help).argParser((item, earlier: string[] = []) => [...earlier, item]),
    ];
  }
  return [new Option(`${flag} <${name.endsWith('Url') ? 'url' : 'value'}>`, help)];
}

/** Commander's messages quote all of an unknown `--flag=value`, and the value may be a secret. */
export function withoutFlagValue(message: string): string {
  const [, flag] = /unknown option '(-[\w-]+)=/.exec(message) ?? [];
  if (!flag) return message;
  const [closest = flag] = suggestionList(flag, ALL_SETTINGS.map(flagOf));
  return `error: unknown option '${flag}=…'\n${closest === flag ? '' : `(Did you mean ${closest}?)\n`}`;
}

/** A misspelt LIVEHOUSE_JWT_SECRET would otherwise leave the gateway open without a word. */
function warnOfMisspeltVariables(): void {
  const known = new Map(ALL_SETTINGS.map(variableOf).map((name) => [name.replace('LIVEHOUSE_', ''), name]));
  for (const variable of Object.keys(process.env)) {
    if (!variable.startsWith('LIVEHOUSE_') || [...known.values()].includes(variable)) continue;
    const [closest = ''] = suggestionList(variable.replace('LIVEHOUSE_', ''), [...known.keys()]);
    if (closest) console.error(`${variable} is not a setting. Did you mean ${known.get(closest)}?`);
  }
}
