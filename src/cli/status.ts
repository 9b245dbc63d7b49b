import bytes from 'bytes';
import type { ViewReport } from '../live/report.ts';
import { STALE_REASONS, type StaleReason } from '../live/status.ts';
import type { SettingsInput } from '../settings.ts';
import type { Status } from '../transport/admin.ts';
import { findAdmin } from './admin-control.ts';

const COLUMNS: Readonly<Record<string, (view: ViewReport) => string>> = {
  View: ({ name }) => name,
  Subscribers: ({ subscribers }) => count(subscribers),
  Instances: ({ instances }) => count(instances),
  Stale: ({ staleInstances }) => count(staleInstances),
  Refreshes: ({ refreshes }) => count(refreshes),
  Skipped: ({ skippedRefreshes }) => count(skippedRefreshes),
  'Rows read': ({ rowsRead }) => count(rowsRead),
  'Bytes read': ({ bytesRead }) =>
    bytes.format(bytesRead, { unitSeparator: ' ', decimalPlaces: 1 }) as string,
  'Query time': ({ querySeconds }) => seconds(querySeconds),
  'Queue wait': ({ queueSeconds }) => seconds(queueSeconds),
};

export async function status(input: SettingsInput): Promise<void> {
  const admin = findAdmin(input, 'set LIVEHOUSE_ADMIN_TOKEN');
  console.log(
    describe(await admin.status())
      .map(printable)
      .join('\n'),
  );
}

function describe({ views, connections, guard, cluster, workers = [] }: Status): string[] {
  const costliestFirst = views.toSorted((a, b) => b.querySeconds - a.querySeconds);
  const servers = guard.servers.map(
    ({ name, breaker, running, queued }) =>
      `ClickHouse (${name}): ${breaker === 'open' ? 'down' : 'up'}, ${running} running, ${count(queued)} waiting`,
  );
  const paused = guard.views.filter(({ breaker }) => breaker === 'open');
  return [
    `Connections: ${count(connections)}`,
    ...workers.map(
      ({ pid, connections: own }) => `  Worker ${pid}: ${own === undefined ? 'not answering' : count(own)}`,
    ),
    ...servers,
    `Redis: ${cluster.redis}. Nodes: ${cluster.nodes}`,
    ...cluster.holds.map(({ table, until }) => `On hold: ${table}, until ${until}`),
    ...paused.map(({ name }) => `Paused for new instances: ${name}`),
    '',
    ...table([
      Object.keys(COLUMNS),
      ...costliestFirst.map((view) => Object.values(COLUMNS).map((cell) => cell(view))),
    ]),
    ...costliestFirst.flatMap(details),
  ];
}

function details({ name, staleReasons, lastError, costliest }: ViewReport): string[] {
  const lines = [
    ...Object.entries(staleReasons).map(
      ([reason, instances]) => `  ${count(instances)} stale: ${STALE_REASONS[reason as StaleReason]}`,
    ),
    ...(lastError ? [`  Last error, at ${lastError.at}: ${lastError.cause.slice(0, 400)}`] : []),
    ...costliest.flatMap(({ arguments: args, queryMs, rowsRead, refreshes }) => {
      const values = Object.entries(args).map((pair) => pair.join(' = '));
      const cost = `${seconds(queryMs / 1000)} and ${count(rowsRead)} rows in ${count(refreshes)} refreshes`;
      return values.length > 0 ? `  ${cost}: ${values.join(', ')}` : [];
    }),
  ];
  return lines.length > 0 ? ['', name, ...lines] : [];
}

/** The first column is aligned to the left, and the figures to the right. */
function table(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (at: number): number => Math.max(...rows.map((row) => row[at]?.length ?? 0));
  const widths = rows[0]?.map((_, at) => widthOf(at)) ?? [];
  return rows.map((row) =>
    row.map((cell, at) => cell[at ? 'padStart' : 'padEnd'](widths[at] ?? 0)).join('  '),
  );
}

function count(value: number): string {
  return Math.round(value).toLocaleString('en-US');
}

function seconds(value: number): string {
  return `${value.toFixed(value < 10 ? 2 : 0)} s`;
}

/** Clients choose the arguments, which must not steer the operator's terminal. */
function printable(line: string): string {
  return line.replace(/\p{Cc}/gu, ' ');
}
