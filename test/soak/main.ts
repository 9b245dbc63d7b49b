import { Command, InvalidArgumentError } from 'commander';
import { DURATION_HINT, parseDurationMs } from '../../src/units.ts';
import { soak } from './soak.ts';

function count(text: string) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Expected a whole number above 0.');
  return Number(text);
}

function duration(text: string) {
  const durationMs = parseDurationMs(text);
  if (!durationMs) throw new InvalidArgumentError(`Expected ${DURATION_HINT}.`);
  return durationMs;
}

const {
  duration: durationMs,
  patience: patienceMs,
  ...options
} = new Command('npm run soak --')
  .description('Runs nodes, subscribers, writes and faults on this machine, and checks the nine promises.')
  .option('--seed <n>', 'chooses the faults, writes and subscribers', count, 1)
  .option('--nodes <n>', 'gateway processes', count, 3)
  .option('--subscribers <n>', 'connections', count, 2000)
  .option('--duration <time>', 'how long to write for', duration, 600_000)
  .option('--patience <time>', 'how long a result may be behind without saying so', duration, 10_000)
  .option('--sabotage', 'break promise 1 on purpose, to see the checker fail', false)
  .parse()
  .opts();

const violations = await soak({ ...options, durationMs, patienceMs, say: console.log });
for (const { promise, message } of violations) console.log(`Promise ${promise} is broken: ${message}`);
if (violations.length === 0) console.log('No violation.');
process.exitCode = violations.length > 0 ? 1 : 0;
