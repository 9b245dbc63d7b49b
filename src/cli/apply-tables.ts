import { existsSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { readText } from '../catalog/read-documents.ts';
import { OperatorError } from '../errors.ts';
import { Applied } from './applied.ts';
import { openConsole } from './console.ts';
import { explain } from './explain.ts';
import { statementsOf } from './script.ts';
import { type Step, stepsOf } from './table-steps.ts';

type Ask = (sql: string) => Promise<string>;

const LEFT_ALONE = `is left as it is, because statements that have already run on it were edited.
  Undo that and add an ALTER or INSERT at the end, or write CREATE OR REPLACE, which discards its rows.`;

/**
 * Brings a database up to date with a script, any number of times. Each statement runs once: `appliedFile`
 * remembers which have. No row is dropped or doubled unless the script says so. Gives notes for the user.
 */
export async function applyTables(url: string, file: string, appliedFile: string): Promise<string[]> {
  if (!existsSync(file)) return [];
  const steps = stepsOf(statementsOf(readText(file), file));
  const applied = new Applied(appliedFile);
  const session = openConsole(url);
  const ask: Ask = async (sql) => (await text(await session.run(sql))).trim();
  const due = new Set<Step>();
  const notes: string[] = [];
  try {
    // Otherwise each INSERT would wait for a flush.
    await ask('SET async_insert = 0');
    for (const step of steps) {
      try {
        const found = step.index === 0 ? await stepsDue(ask, step, applied.on(step.subject)) : [];
        if (!found) notes.push(`${file}:${step.line}: ${step.subject.replaceAll('`', '')} ${LEFT_ALONE}`);
        for (const sibling of found ?? []) due.add(sibling);
        if (!due.has(step)) continue;
        await ask(step.sql);
        applied.add(step);
      } catch (error) {
        throw new OperatorError(`${file}:${step.line}: ${explain(error)}`);
      }
    }
    return notes;
  } finally {
    await session.close();
  }
}

/** Which statements on one subject must run now; undefined if the script no longer matches what has run. */
async function stepsDue(
  ask: Ask,
  first: Step,
  done: readonly string[],
): Promise<readonly Step[] | undefined> {
  const { table, siblings, startsOver } = first;
  if (first.verb === 'SET' || first.verb === 'USE') return siblings;
  const exists = table !== undefined && (await ask(`EXISTS ${table}`)) === '1';
  if (table && !exists && siblings.some(({ verb }) => verb === 'CREATE')) return siblings;
  const isEdited = siblings.some(({ index, spelling }) => (done[index] ?? spelling) !== spelling);
  if (isEdited) return startsOver ? siblings : undefined;
  const needsRows = exists && (await isEmptyMemoryTable(ask, table));
  return siblings.filter(({ verb, index }) => index >= done.length || (needsRows && verb === 'INSERT'));
}

async function isEmptyMemoryTable(ask: Ask, table: string): Promise<boolean> {
  const isInMemory = /\bENGINE = Memory\b/.test(await ask(`SHOW CREATE ${table} FORMAT TSVRaw`));
  return isInMemory && (await ask(`SELECT count() FROM ${table}`)) === '0';
}
