import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished, test } from 'vitest';
import { until } from '../support/wait.ts';
import { cook } from './cook.ts';

/** librdkafka's mock broker, which lives for as long as kcat's standard input is open. Gives its address. */
async function startBroker() {
  const kcat = spawn('kcat', ['-b', 'unused', '-X', 'test.mock.num.brokers=1', '-P', '-t', 'orders']);
  await once(kcat, 'spawn').catch((cause) => {
    throw new Error('This test needs kcat on the PATH: apt-get install kcat, or brew install kcat.', {
      cause,
    });
  });
  onTestFinished(() => void kcat.kill());
  let log = '';
  kcat.stderr.on('data', (data) => {
    log += data;
  });
  return until(() => /127\.0\.0\.1:\d+(?=\s)/.exec(log)?.[0]);
}

test('messages on a Kafka topic reach a live view with no notifier', async () => {
  const broker = await startBroker();
  const produce = (...orders: [string, string][]) => {
    const input = orders.map(([region, amount]) => `${JSON.stringify({ region, amount })}\n`).join('');
    execFileSync('kcat', ['-b', broker, '-P', '-t', 'orders'], { input, timeout: 30_000 });
  };
  const recipe = await cook('kafka', {
    watchInterval: '1s',
    editTables: (sql) => sql.replace('localhost:9092', broker),
  });
  const sales = await recipe.watch('salesByRegion { region total }');
  await sales.shows([]);

  produce(['north', '10.25'], ['south', '3'], ['north', '0.5']);
  await sales.shows([
    { region: 'north', total: '10.75' },
    { region: 'south', total: '3' },
  ]);
  produce(['south', '1.01']);
  await sales.shows([
    { region: 'north', total: '10.75' },
    { region: 'south', total: '4.01' },
  ]);
});
