import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { request } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as fc from 'fast-check';
import { generate } from 'selfsigned';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { connect } from '../../src/clickhouse/connect.ts';
import { quoteString } from '../../src/sql/quote.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { startProxy } from '../support/proxy.ts';
import { freePort } from '../support/wait.ts';

const ODD_PASSWORD = 'p@ss:/?#%20 密';
const BREAKING = { result_overflow_mode: 'break', max_result_rows: 5, max_block_size: 2 };
const LIMITS = { queryTimeoutMs: 20_000, maxResultBytes: 2 ** 26 };
const WHO = { sql: 'SELECT currentUser(), currentDatabase()' };

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse({
    users: {
      odd: { password: ODD_PASSWORD },
      breaking: { settings: BREAKING },
      stuck: { settings: { ...BREAKING, readonly: 1 } },
      caching: { settings: { use_query_cache: 1 } },
      old: { settings: { compatibility: '23.12', readonly: 1 } },
      hurried: { settings: { max_execution_time: 7 } },
    },
  });
  await clickhouse.sql('CREATE DATABASE `销售`');
});
afterAll(() => clickhouse.stop());

function open(url: string) {
  const database = connect(url, LIMITS);
  onTestFinished(() => database.close());
  return database;
}

async function openThroughProxy() {
  const proxy = await startProxy(clickhouse.url);
  onTestFinished(() => proxy.stop());
  const database = open(proxy.url);
  await database.canSet();
  return { proxy, database };
}

describe('URLs', () => {
  it('takes a percent-encoded password and database', async () => {
    expect(await open(`${clickhouse.urlFor('odd')}/销售/`).rows(WHO)).toEqual([['odd', '销售']]);
  });

  it("takes ClickHouse's own user, password and database parameters", async () => {
    const search = new URLSearchParams({ user: 'odd', password: ODD_PASSWORD, database: '销售' });
    expect(await open(`${new URL(clickhouse.url).origin}/?${search}`).rows(WHO)).toEqual([['odd', '销售']]);
  });

  it('names an option that it does not know', () => {
    expect(() => connect(`${clickhouse.url}/?colour=red`, LIMITS)).toThrow(/not understood.*colour/);
  });

  it('speaks TLS to a path prefix, and only with a certificate that it trusts', async () => {
    const { private: key, cert } = await generate([{ name: 'commonName', value: '127.0.0.1' }], {
      algorithm: 'sha256',
      extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
    });
    const front = createServer({ key, cert }, (incoming, outgoing) => {
      const [, path] = incoming.url?.split(/^\/olap\/eu/) ?? [];
      if (!path) return void outgoing.writeHead(404).end();
      const options = { method: 'POST', headers: incoming.headers };
      const relayed = request(new URL(clickhouse.url).origin + path, options, (response) =>
        response.pipe(outgoing.writeHead(response.statusCode as number, response.headers)),
      );
      incoming.pipe(relayed);
    });
    await once(front.listen(0, '127.0.0.1'), 'listening');
    const folder = await mkdtemp(join(tmpdir(), 'livehouse-test-'));
    onTestFinished(async () => {
      front.close().closeAllConnections();
      await rm(folder, { recursive: true });
    });
    await writeFile(join(folder, 'ca.pem'), cert);
    const base = `https://odd:${encodeURIComponent(ODD_PASSWORD)}@127.0.0.1:${(front.address() as AddressInfo).port}`;
    const urls = [
      `${base}/olap/eu/销售`,
      `${base}/olap/eu/?database=销售`,
      `${base}/销售?pathname=/olap/eu/`,
    ];

    // Node reads the certificates that it trusts only as it starts.
    const script = `import { connect } from './src/clickhouse/connect.ts';
      for (const url of ${JSON.stringify(urls)}) {
        console.log(String(await connect(url, ${JSON.stringify(LIMITS)}).rows(${JSON.stringify(WHO)})));
      }`;
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ['--import=tsx/esm', '--input-type=module', '--eval', script],
      { env: { ...process.env, NODE_EXTRA_CA_CERTS: join(folder, 'ca.pem') } },
    );
    expect(stdout).toBe('odd,销售\n'.repeat(3));
    await expect(open(`${base}/olap/eu/销售`).rows(WHO)).rejects.toMatchObject({
      detail: expect.stringContaining('certificate'),
    });
  });
});

describe('parameters', () => {
  it('promise 9: any text reaches a readonly=1 user unaltered, alone and in an array', async () => {
    const database = open(clickhouse.readonlyUrl);
    expect(await database.canSet()).toBe(false);
    const awkward = fc.constantFrom(
      "'",
      '\\',
      '\\N',
      'NULL',
      '\t',
      '\r\n',
      '\0',
      '--',
      ' ',
      '"',
      '中',
      '😀',
      'a',
    );
    await fc.assert(
      fc.property(fc.string({ unit: awkward }), async (text) => {
        const rows = await database.rows({
          sql: 'SELECT {text:Nullable(String)}, {list:Array(String)}, {nothing:Nullable(String)}',
          params: { text: quoteString(text), list: `[${quoteString(text)}]`, nothing: 'NULL' },
        });
        expect(rows).toEqual([[text, [text], null]]);
      }),
      { seed: 1, numRuns: 100, examples: [[''], ['\\N'], ['NULL']] },
    );
  });

  it('keeps parameters out of the URL, however long', async () => {
    const { proxy, database } = await openThroughProxy();
    const params = { text: quoteString('中'.repeat(43_000)) };
    expect(await database.rows({ sql: 'SELECT length({text:String})', params })).toEqual([[129_000]]);
    expect(proxy.requests.at(-1)?.search.has('param_text')).toBe(false);
  });

  it('reads back what it fetched in Native format', async () => {
    const database = open(clickhouse.url);
    const data = await database.native({ sql: 'SELECT number AS n FROM numbers(1000)' });
    const externalTables = [{ name: 'kept', structure: 'n UInt64', data }];
    expect(await database.rows({ sql: 'SELECT sum(n) FROM kept', externalTables })).toEqual([[499_500]]);
  });
});

describe('promise 2: an answer is whole or it is an error', () => {
  it.each(['rows', 'native'] as const)('%s rejects an error that comes after a 200', async (method) => {
    const sql = 'SELECT number, throwIf(number = 900000) FROM numbers(1000000)';
    await expect(open(clickhouse.readonlyUrl)[method]({ sql })).rejects.toMatchObject({
      fault: 'statement',
      errorNumber: 395,
    });
  });

  it.each([
    ['that is cut off', 'cut', 'server'],
    ['that a proxy ended early', { status: 200, body: '{"data":[[1],' }, 'server'],
    ['that is empty', { status: 200, body: '' }, 'server'],
    [
      'with an error beside its rows',
      { status: 200, body: '{"data":[[1]],"exception":"Code: 241. x"}' },
      'view',
    ],
    ['from a proxy whose server is down', { status: 502, body: 'Bad Gateway' }, 'server'],
    ['from a proxy that refuses the login', { status: 401, body: 'Who?' }, 'login'],
  ] as const)('rejects an answer %s', async (_, tampering, fault) => {
    const { proxy, database } = await openThroughProxy();
    proxy.beforeResponse(({ sql }) => (sql.includes('numbers') ? tampering : undefined));
    await expect(database.rows({ sql: 'SELECT * FROM numbers(1000)' })).rejects.toMatchObject({ fault });
  });

  it('finds the error behind many rows, where servers before 25.11 put it', async () => {
    const rows = '\t\t["Code: 202. in a row"],\n'.repeat(5000);
    const body = `{\n\t"data":\n\t[\n${rows}\t],\n\t"exception": "Code: 395. DB::Exception: \\"no\\""\n}\n`;
    const { proxy, database } = await openThroughProxy();
    proxy.beforeRequest(() => ({ status: 500, body }));
    await expect(database.rows(WHO)).rejects.toMatchObject({
      fault: 'statement',
      detail: 'Code: 395. DB::Exception: "no"',
    });
  });

  it('takes neither totals nor text that looks like an error for anything else', async () => {
    const sql = "SELECT 'Code: 202. DB::Exception: x' AS exception, count() GROUP BY exception WITH TOTALS";
    expect(await open(clickhouse.url).rows({ sql })).toEqual([['Code: 202. DB::Exception: x', 1]]);
  });

  it('abandons an endless answer at the size limit, and ends its query', async () => {
    const endless = open(clickhouse.readonlyUrl).rows({
      sql: 'SELECT * FROM system.numbers',
      maxBytes: 100_000,
    });
    await expect(endless).rejects.toMatchObject({ code: 'RESULT_TOO_LARGE', fault: 'view' });
    await expect
      .poll(() => clickhouse.sql("SELECT count() FROM system.processes WHERE user = 'readonly'"))
      .toBe('0');
  });
});

describe("the user's profile", () => {
  it('may not cut a result short', async () => {
    const statement = { sql: 'SELECT * FROM numbers(100)' };
    await expect(open(clickhouse.urlFor('breaking')).rows(statement)).rejects.toMatchObject({
      errorNumber: 396,
    });
    await expect(open(clickhouse.urlFor('stuck')).rows(statement)).rejects.toMatchObject({
      fault: 'login',
      detail: expect.stringMatching(/result_overflow_mode.*Leave it at its default/s),
    });
  });

  it('may not answer from the query cache', async () => {
    const database = open(clickhouse.urlFor('caching'));
    const statement = { sql: 'SELECT sum(n) FROM cached' };
    await clickhouse.sql('CREATE TABLE cached ENGINE = Memory AS SELECT 1 AS n');
    expect(await database.rows(statement)).toEqual([[1]]);
    await clickhouse.sql('INSERT INTO cached VALUES (2)');
    expect(await database.rows(statement)).toEqual([[3]]);
  });

  it('must allow the analyzer, and is told how', async () => {
    await expect(open(clickhouse.urlFor('old')).rows(WHO)).rejects.toMatchObject({
      detail: expect.stringContaining('Set allow_experimental_analyzer = 1'),
    });
  });

  it('keeps its time limit where that is the shorter one', async () => {
    const statement = { sql: "SELECT getSetting('max_execution_time')" };
    expect(await open(clickhouse.urlFor('hurried')).rows(statement)).toEqual([[7]]);
    expect(await open(clickhouse.url).rows(statement)).toEqual([[20]]);
  });
});

describe('failures', () => {
  it('tells clients nothing of the SQL or the data', async () => {
    const error = await open(clickhouse.url)
      .rows({ sql: "SELECT toInt8('private')" })
      .catch((thrown) => thrown);
    expect(error.detail).toContain('private');
    expect(error.toJSON()).toEqual({
      message: 'The query failed. The cause is in the log.',
      extensions: { code: 'QUERY_FAILED' },
    });
  });

  it('tells a bad login from an absent server, and quotes no password', async () => {
    const { host } = new URL(clickhouse.url);
    for (const [url, fault] of [
      [`http://odd:hunter2@${host}`, 'login'],
      [`${clickhouse.url}/nowhere`, 'login'],
      [`http://odd:hunter2@127.0.0.1:${await freePort()}`, 'server'],
    ] as const) {
      await expect(open(url).rows(WHO)).rejects.toMatchObject({
        fault,
        extensions: { code: 'UNAVAILABLE', retryAfterMs: 1000 },
        detail: expect.not.stringContaining('hunter2'),
      });
    }
  });

  it.each([225, 285, 286, 289, 369])("takes a replica's code %i for passing trouble", async (code) => {
    const { proxy, database } = await openThroughProxy();
    proxy.beforeRequest(() => ({ status: 500, body: `Code: ${code}. DB::Exception: Not now.` }));
    await expect(database.rows(WHO)).rejects.toMatchObject({ fault: 'server', code: 'UNAVAILABLE' });
  });

  it('survives a balancer that has forgotten all its idle connections', async () => {
    const { proxy, database } = await openThroughProxy();
    await Promise.all([1, 2, 3, 4].map(() => database.rows({ sql: 'SELECT sleep(0.1)' })));
    proxy.forgetConnections();
    expect(await database.rows({ sql: 'SELECT 7' })).toEqual([[7]]);
  });

  it('retries a read once when its socket is reset, and never a write', async () => {
    const { proxy, database } = await openThroughProxy();
    const reset = () => {
      proxy.cut();
      proxy.restore();
      return new Promise<void>(() => {});
    };
    proxy.beforeRequest(() => (proxy.seen('SELECT 7').length === 1 ? reset() : undefined));
    expect(await database.rows({ sql: 'SELECT 7' })).toEqual([[7]]);

    proxy.beforeRequest(({ sql }) => (/SELECT 8|INSERT/.test(sql) ? reset() : undefined));
    await expect(database.rows({ sql: 'SELECT 8' })).rejects.toMatchObject({ fault: 'server' });
    await expect(database.write({ sql: 'INSERT INTO t VALUES' }, '(1)')).rejects.toMatchObject({
      fault: 'server',
    });
    expect([proxy.seen('SELECT 8').length, proxy.seen('INSERT').length]).toEqual([2, 1]);
  });
});
