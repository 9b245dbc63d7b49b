import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { wsClient } from '../support/clients.ts';
import { diceFrom } from '../support/dice.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';
import { argumentsOf, changesOf, generateQuery, insertInto, LAYOUTS, TENANTS, tablesOf } from './generate.ts';

/** For a longer search: SEEDS=6,7,8 npx vitest run changes/differential */
const SEEDS = (process.env.SEEDS ?? '1,2,3,4,5').split(',').map(Number);
const VIEWS = 10;
const TYPES = { t: 'ID!', list: '[ID!]!', from: 'DateTime!', to: 'DateTime!' };

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse();
});
afterAll(() => clickhouse.stop());

// No view reads the clock, and the first spot check is minutes away. So nothing mends a refresh that is wrongly skipped.
test.each(SEEDS)(
  'promise 1: with refreshes skipped, every subscriber holds what the plain query gives (seed %i)',
  async (seed) => {
    const dice = await diceFrom(seed);
    const layout = LAYOUTS[(seed - 1) % LAYOUTS.length];
    const run = async (statements: string[]) => {
      for (const sql of statements) await clickhouse.sql(sql);
    };
    await run(
      ['raw', 'rollup', 'everyone', 'one', 't', 'spare', 'd'].map((name) => `DROP TABLE IF EXISTS ${name}`),
    );
    await run([...tablesOf(layout), insertInto('t', layout, dice, 30), insertInto('d', layout, dice, 12)]);

    const views = Array.from({ length: VIEWS }, (_, at) => {
      const sql = generateQuery(layout, dice);
      return { name: `v${at}`, sql, names: Object.keys(TYPES).filter((name) => sql.includes(`{${name}:`)) };
    });
    const fields = views.map(
      ({ name, sql, names }) =>
        `${name}(${names.map((one) => `${one}: ${TYPES[one]}`)}): String! @live(throttle: "0ms", sql: ${JSON.stringify(sql)})`,
    );
    const proxy = await startProxy(clickhouse.readonlyUrl);
    const gateway = await startGateway(`type Subscription { ${fields.join('\n')} }`, {
      clickhouseUrl: proxy.url,
      watchInterval: '100ms',
    });
    const client = wsClient(gateway.url);
    onTestFinished(() => client.close().then(gateway.close).then(proxy.stop));

    const instances = views.flatMap(({ name, sql, names }) =>
      TENANTS.map((tenant) => {
        const values = argumentsOf(layout, tenant);
        const args = names.map((one) => `${one}: ${JSON.stringify(values[one][0])}`);
        return {
          plain: sql.replace(/\{(\w+):[^}]+\}/g, (_, one) => values[one][1]),
          operation: client.subscribe(`subscription { value: ${name}(${args}) }`),
        };
      }),
    );
    const history: string[] = [];
    async function firstWrong() {
      const [row] = await clickhouse.rows(`SELECT [${instances.map(({ plain }) => `(${plain})`)}] AS truths`);
      const at = instances.findIndex(({ operation }, at) => operation.last?.data?.value !== row.truths[at]);
      return (
        instances[at] && {
          sql: instances[at].plain,
          got: instances[at].operation.last,
          expected: row.truths[at],
          history,
        }
      );
    }
    async function converge() {
      await until(async () => !(await firstWrong()), 15_000).catch(async () =>
        expect(await firstWrong()).toBeUndefined(),
      );
    }

    await converge();
    const agenda = changesOf(layout, dice).map((change) => ({ change, rank: dice.below(1e6) }));
    for (const { change } of agenda.sort((a, b) => a.rank - b.rank)) {
      const [table, ...statements] = change();
      history.push(...statements);
      // The watcher sees all the statements as one change, and so perhaps a new part only after its merge.
      const done = run(statements);
      proxy.beforeRequest(({ sql }) => (sql.includes('livehouse: watcher') ? done : undefined));
      await done;
      if (dice.below(2)) await gateway.notify(table);
      await converge();
    }

    // Without this, refreshing everything every time would pass.
    const [skipped, refreshed] = await Promise.all(
      ['skipped_refreshes', 'refreshes'].map((name) => gateway.metric(`livehouse_${name}_total`)),
    );
    expect(skipped).toBeGreaterThan(refreshed / 20);
    expect(gateway.logs.filter(({ level }) => level >= 40)).toEqual([]);
  },
  240_000,
);
