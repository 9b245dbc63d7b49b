import { basename, relative } from 'node:path';

/** How the user can run this program again from the same folder. */
export function ownCommand(): string {
  const script = process.argv[1] as string;
  if (basename(script) === 'livehouse') return process.env.npm_command ? 'npx livehouse' : shellWord(script);
  return ['node', ...process.execArgv, relative('.', script)].map(shellWord).join(' ');
}

function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** Prints labelled lines, leaving out those without a value. */
export function printBanner(title: string, lines: Record<string, string | false | undefined>): void {
  const shown = Object.entries(lines).flatMap(([label, value]) =>
    value ? [`  ${label.padEnd(12)}${value}`] : [],
  );
  console.log(['', `  ${title}`, '', ...shown, ''].join('\n'));
}
