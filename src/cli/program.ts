import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { ALL_SETTINGS, addFlags, type Flags, withoutFlagValue } from './flags.ts';

const DEV: Flags = { names: ALL_SETTINGS, defaults: { playground: true } };
const DEMO: Flags = { ...DEV, names: ALL_SETTINGS.filter((name) => !/^(schema|clickhouse)/.test(name)) };
const SQL: Flags = {
  names: ['clickhouseUrl', 'port'],
  descriptions: { port: 'Which `dev` or `demo` to ask, if several run in this folder' },
};
const CHECK: Flags = { ...SQL, names: ['schema', ...SQL.names, 'queryTimeout'] };
const CONTROL: Flags = {
  names: ['redisUrl', 'redisPrefix', 'adminToken', 'host', 'port'],
  descriptions: {
    redisUrl: 'The Redis that the gateways use',
    adminToken: "Without Redis: the gateway's admin token",
    host: "Without Redis: the gateway's address",
    port: "Without Redis: the gateway's port",
  },
};

const STATUS: Flags = {
  names: ['adminToken', 'host', 'port'],
  descriptions: {
    adminToken: "The gateway's admin token",
    host: "The gateway's address",
    port: "The gateway's port",
  },
};

const { description, version } = createRequire(import.meta.url)('../../package.json');

/** Each action imports its own module, so that a command loads only what it needs. */
export const program = new Command('livehouse')
  .description(description)
  .version(version)
  .configureOutput({ outputError: (message, write) => write(withoutFlagValue(message)) })
  .addHelpText('after', '\nStart with `livehouse demo`. `livehouse COMMAND --help` lists the flags.');

function command(usage: string, flags: Flags, ...examples: string[]): Command {
  const lines = examples.map((example) => `\n  livehouse ${example}`).join('');
  return addFlags(program.command(usage), flags).addHelpText('after', `\nFor example:${lines}`);
}

command('demo', DEMO, 'demo --port 8080')
  .description('Show a live dashboard of made-up sales')
  .action(async (input) => (await import('./demo/demo.ts')).demo(input));

command('dev', DEV, 'dev --schema schema')
  .summary('Serve the views, and reload them on edits')
  .description(
    'Serve the views, and reload them on edits. Without CLICKHOUSE_URL, start the embedded ClickHouse, ' +
      'keep its data in .livehouse/, and run tables.sql from the schema folder there.',
  )
  .action(async (input) => (await import('./dev.ts')).dev(input));

command('serve', { names: ALL_SETTINGS }, 'serve --clickhouse-url http://user:password@localhost:8123/shop')
  .description('Serve the views from your ClickHouse, and reload them on SIGHUP')
  .addOption(
    new Option('--workers <count>', 'Processes on the one port, or auto for one a core; needs Redis').env(
      'LIVEHOUSE_WORKERS',
    ),
  )
  .action(async (input) => (await import('./serve.ts')).serve(input));

command('check', CHECK, 'check --schema schema')
  .description('Check every view against ClickHouse, and print its plan')
  .action(async (input) => (await import('./check.ts')).check(input));

command('schema', { names: ['schema'] }, 'schema > public.graphql')
  .description('Print the public SDL, without a database')
  .option('--subgraph', 'Print it for Federation composition')
  .action(async (input) => (await import('./schema.ts')).schema(input));

command('scaffold [select]', CHECK, 'scaffold "SELECT region, count() AS n FROM orders GROUP BY region"')
  .description('Print a ready view and its row type for a SELECT')
  .option('--name <field>', "The view's name")
  .action(async (select, input) =>
    (await import('./scaffold/print-scaffold.ts')).printScaffold(select, input),
  );

command(
  'sql [statement]',
  SQL,
  'sql "SELECT count() FROM orders"',
  'sql "INSERT INTO orders FORMAT CSVWithNames" < orders.csv',
  'sql < tables.sql',
)
  .description('Run SQL on the configured or the running embedded ClickHouse')
  .option('--unchecked', 'Load a file without first checking that ClickHouse keeps its values')
  .action(async (statement, input) => (await import('./sql.ts')).sql(statement, input));

command('status', STATUS, 'status --port 4000')
  .description("Show each view's load, and why it is slow, stale or costly")
  .action(async (input) => (await import('./status.ts')).status(input));

command('notify <table>', CONTROL, 'notify orders')
  .description('Announce an insert into a table')
  .action(async (table, input) => (await import('./control.ts')).notify(table, input));

command('hold <table>', CONTROL, 'hold orders --for 30m')
  .description('Freeze the views on a table during a backfill')
  .option('--for <duration>', 'When the hold expires by itself', '10m')
  .action(async (table, input) => (await import('./control.ts')).hold(table, input));

command('release <table>', CONTROL, 'release orders')
  .description('Let the held views on a table go')
  .action(async (table, input) => (await import('./control.ts')).release(table, input));
