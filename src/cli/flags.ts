import { type Command, Option } from 'commander';
import { suggestionList } from 'graphql/jsutils/suggestionList.js';
import { flagOf, SETTINGS, type SettingName, type SettingsInput, variableOf } from '../settings.ts';

export const ALL_SETTINGS = Object.keys(SETTINGS) as SettingName[];

/**
 * Gives a command a flag for each of these settings. Before its action runs, their environment variables
 * fill in for missing flags; an empty variable counts as unset. Help shows defaults, and never a given value.
 */
export function addSettings(
  command: Command,
  names: readonly SettingName[],
  defaults: SettingsInput = {},
): Command {
  for (const name of names) {
    for (const option of optionsFor(name, defaults[name])) command.addOption(option);
  }
  return command.hook('preAction', () => {
    warnOfMisspeltVariables();
    for (const name of names) {
      const value = command.getOptionValue(name) ?? (process.env[variableOf(name)] || defaults[name]);
      if (value !== undefined) command.setOptionValue(name, value);
    }
  });
}

function optionsFor(name: SettingName, ownDefault: unknown): Option[] {
  const { def, description } = SETTINGS[name];
  const fallback = ownDefault ?? ('defaultValue' in def ? def.defaultValue : undefined);
  const flag = flagOf(name);
  const shown = String(fallback || '') && `default: ${fallback}, `;
  const help = `${description} (${shown}env: ${variableOf(name)})`;
  if (typeof fallback === 'boolean') {
    return [new Option(flag, help), new Option(flag.replace('--', '--no-')).hideHelp(!fallback)];
  }
  if (!Array.isArray(fallback))
    return [new Option(`${flag} <${/url$/i.test(name) ? 'url' : 'value'}>`, help)];
  return [new Option(`${flag} <list>`, help).argParser((item, earlier: string[] = []) => [...earlier, item])];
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
