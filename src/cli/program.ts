import { createRequire } from 'node:module';
import { Command } from 'commander';
import { suggestionList } from 'graphql/jsutils/suggestionList.js';
import type { SettingName, SettingsInput } from '../settings.ts';
import { ALL_SETTINGS, addSettings } from './flags.ts';

// Each action imports its own module, so that a command loads only what it needs.

const { description, version } = createRequire(import.meta.url)('../../package.json');

export const program = new Command('livehouse')
  .description(description)
  .version(version)
  .configureOutput({ outputError: (message, write) => write(withoutValue(message)) })
  .addHelpText('after', '\nStart with `livehouse demo`. `livehouse COMMAND --help` lists the flags.');

/** Commander quotes all of an unknown `--flag=value`, and the value may be a secret. */
function withoutValue(message: string): string {
  const [, flag] = /unknown option '(-[\w-]+)=/.exec(message) ?? [];
  if (!flag) return message;
  const flags = new Set(program.commands.flatMap(({ options }) => options.map(({ long = '' }) => long)));
  const [closest] = suggestionList(flag, [...flags]);
  return `error: unknown option '${flag}=…'\n${closest && closest !== flag ? `(Did you mean ${closest}?)\n` : ''}`;
}

function command(usage: string, summary: string, example: string, ...settings: Settings): Command {
  const added = program.command(usage).summary(summary).description(`${summary}.`);
  return addSettings(added, ...settings).addHelpText('after', `\nExample:\n  livehouse ${example}`);
}

type Settings = [names: readonly SettingName[], defaults?: SettingsInput];

const READING: SettingName[] = ['schema', 'clickhouseUrl', 'port', 'queryTimeout'];
const CONTROL: SettingName[] = ['redisUrl', 'redisPrefix', 'adminToken', 'host', 'port'];
const DEMO = ALL_SETTINGS.filter((name) => !/^(schema|clickhouse)/.test(name));

command('demo', 'Show a live dashboard of made-up sales, with no set-up', 'demo --port 8080', DEMO, {
  playground: true,
}).action(async (input) => (await import('./demo.ts')).demo(input));

command('dev', 'Serve the views, and reload them on edits', 'dev --schema schema', ALL_SETTINGS, {
  playground: true,
})
  .addHelpText(
    'after',
    '\nWithout CLICKHOUSE_URL it starts the embedded ClickHouse, keeps its data in .livehouse/,\nand runs tables.sql from the schema folder there.',
  )
  .action(async (input) => (await import('./dev.ts')).dev(input));

command(
  'serve',
  'Serve the views from your ClickHouse',
  'serve --schema schema --clickhouse-url http://user:password@localhost:8123/database',
  ALL_SETTINGS,
).action(async (input) => (await import('./serve.ts')).serve(input));

command(
  'check',
  'Hold every view against ClickHouse, and print its plan',
  'check --schema schema',
  READING,
).action(async (input) => (await import('./check.ts')).check(input));

command('schema', 'Print the public SDL, without a database', 'schema > public.graphql', ['schema'])
  .option('--subgraph', 'Print it for Federation composition')
  .action(async (input) => (await import('./schema.ts')).schema(input));

command(
  'scaffold [select]',
  'Print a ready view and its row type for a SELECT',
  'scaffold "SELECT region, count() AS orders FROM orders GROUP BY region" --name ordersByRegion',
  READING,
)
  .option('--name <field>', "The view's name")
  .action(async (select, input) => (await import('./scaffold.ts')).printScaffold(select, input));

command(
  'sql [statement]',
  'Run SQL on the configured or the running embedded ClickHouse',
  'sql "SELECT count() FROM orders"\n  livehouse sql "INSERT INTO orders FORMAT CSVWithNames" < orders.csv\n  livehouse sql < tables.sql',
  ['clickhouseUrl', 'port'],
).action(async (statement, input) => (await import('./sql.ts')).sql(statement, input));

command('notify <table>', 'Announce an insert into a table', 'notify orders', CONTROL).action(
  async (table, input) => (await import('./control.ts')).notify(table, input),
);

command('hold <table>', 'Freeze the views on a table during a backfill', 'hold orders --for 30m', CONTROL)
  .option('--for <duration>', 'When the hold expires by itself', '10m')
  .action(async (table, input) => (await import('./control.ts')).hold(table, input));

command('release <table>', 'Let the held views on a table go', 'release orders', CONTROL).action(
  async (table, input) => (await import('./control.ts')).release(table, input),
);
