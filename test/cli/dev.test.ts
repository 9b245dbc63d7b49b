import { mkdirSync, renameSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { post, wsClient } from '../support/clients.ts';
import {
  makeFolder,
  type RunningCommand,
  runCommand,
  spawnCommand,
  startCommand,
} from '../support/command.ts';

// One user's first minutes, from an empty folder: each test carries on from the last.

const folder = makeFolder();
const here = { cwd: folder.path };
const FLAGS = ['dev', '--port', '0', '--drain', '0s', '--watch-interval', 'off'];
const TABLES = `CREATE TABLE visits (page String, ms UInt32) ENGINE = MergeTree ORDER BY page;
  INSERT INTO visits VALUES ('home', 10);`;
let dev: RunningCommand;
let url: string;

beforeAll(() => {
  mkdirSync(`${folder.path}/schema`);
  dev = spawnCommand(FLAGS, here);
});
afterAll(async () => {
  await dev.stop();
  folder.remove();
});

async function livehouse(args: string[], stdin?: string) {
  const { code, stdout, stderr } = await runCommand(args, { ...here, stdin });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout;
}

function subscribe(selection: string) {
  const client = wsClient(url);
  onTestFinished(client.close);
  return client.subscribe(`subscription { ${selection} }`);
}

const dataOf = async (query: string) => (await post(url, query)).data;

test('waits in an empty folder, where `scaffold` makes a first view of a new table', async () => {
  await dev.prints(/holds no \*\.graphql file.*\nWaiting for an edit/);
  folder.write('schema/tables.sql', TABLES);
  await dev.prints(/(Waiting for an edit.*){2}/s);

  const select = 'SELECT page, sum(ms) AS total FROM visits GROUP BY page ORDER BY page';
  folder.write('schema/views.graphql', await livehouse(['scaffold', select, '--name', 'pages']));
  url = (await dev.prints(/Playground +(\S+)\n/))[1] as string;
  expect(await dataOf('{ pages { page total } }')).toEqual({ pages: [{ page: 'home', total: '10' }] });
});

test('`sql`, `notify`, `hold` and `release` find it without any setting', async () => {
  const pages = subscribe('pages { page }');
  await pages.next();
  await livehouse(['sql', 'INSERT INTO visits FORMAT CSVWithNames'], 'ms,page\r\n5,"it\'s; -- 关于"\r\n');
  await livehouse(['notify', 'visits']);
  expect((await pages.next()).data.pages).toEqual([{ page: 'home' }, { page: "it's; -- 关于" }]);

  await livehouse(['hold', 'visits', '--for', '1h']);
  expect((await pages.next()).extensions.live.stale).toBe(true);
  await livehouse(['release', 'visits']);
  expect((await pages.next()).extensions.live.stale).toBe(false);
});

test('reloads for a new subfolder, and for SQL files saved by rename, without disturbing subscribers', async () => {
  const pages = subscribe('pages { page }');
  await pages.next();
  folder.write('outside/slowest.sql', 'SELECT max(ms) FROM visits');
  folder.write(
    'schema/more/slowest.graphql',
    'extend type Subscription { slowest: Int! @live(file: "../../outside/slowest.sql") }',
  );
  await expect.poll(() => dataOf('{ slowest }')).toEqual({ slowest: 10 });

  for (const added of [1, 2]) {
    folder.write('outside/draft~', `SELECT max(ms) + ${added} FROM visits`);
    renameSync(`${folder.path}/outside/draft~`, `${folder.path}/outside/slowest.sql`);
    await expect.poll(() => dataOf('{ slowest }')).toEqual({ slowest: 10 + added });
  }
  expect({ results: pages.results.length, ended: pages.ended }).toEqual({ results: 1, ended: false });
});

test('a bad edit prints the problem and keeps the old schema, until tables.sql mends it', async () => {
  folder.write('outside/slowest.sql', 'SELECT max(ms) + max(extra) FROM visits');
  await dev.prints(/slowest\.sql:1: .*extra.*Still serving the last good schema/s);
  expect(await dataOf('{ slowest }')).toEqual({ slowest: 12 });

  folder.write('schema/tables.sql', `${TABLES}\nALTER TABLE visits ADD COLUMN extra UInt8 DEFAULT 7;`);
  await expect.poll(() => dataOf('{ slowest }')).toEqual({ slowest: 17 });
});

test('a second one in the same folder is refused, and a restart keeps the data as it was', async () => {
  expect(await runCommand(FLAGS, here)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^Another embedded ClickHouse is using .*\n$/),
  });
  expect((await dev.stop()).code).toBe(0);
  dev = await startCommand(FLAGS, here);
  expect(await livehouse(['sql', 'SELECT count() FROM visits'])).toBe('2\n');
});
