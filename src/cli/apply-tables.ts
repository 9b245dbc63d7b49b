import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { readText } from '../catalog/read-documents.ts';
import { OperatorError } from '../errors.ts';
import { openConsole } from './console.ts';
import { explain } from './explain.ts';
import { statementsOf } from './script.ts';
import { type Step, stepsOf } from './table-steps.ts';

type Ask = (sql: string) => Promise<string>;
/** For each subject, the spelling of the statements that have run. */
type Applied = Map<string, string[]>;

/**
 * Brings a database up to date with a script, any number of times. Each statement runs once: `appliedFile`
 * remembers which have. No row is dropped or doubled unless the script says so. Gives notes for the user.
 */
export async function applyTables(url: string, file: string, appliedFile: string): Promise<string[]> {
  if (!existsSync(file)) return [];
  const steps = stepsOf(statementsOf(readText(file), file));
  const applied: Applied = new Map(
    existsSync(appliedFile) ? JSON.parse(readFileSync(appliedFile, 'utf8')) : [],
  );
  const session = openConsole(url);
  const ask: Ask = async (sql) => (await text(await session.run(sql))).trim();
  const due = new Map<string, readonly Step[]>();
  const notes: string[] = [];

  async function stepsDue(first: Step): Promise<readonly Step[]> {
    const { subject, table, line } = first;
    const own = steps.filter((step) => step.subject === subject);
    const done = applied.get(subject) ?? [];
    const isEdited = done.some((spelling, index) => index < own.length && own[index]?.spelling !== spelling);
    const isMissing =
      table && own.some(({ verb }) => verb === 'CREATE') && (await ask(`EXISTS ${table}`)) === '0';
    if (isMissing || /^(SET|USE)$/.test(first.verb) || (isEdited && first.startsOver)) {
      applied.delete(subject);
      return own;
    }
    if (isEdited) {
      notes.push(
        `${file}:${line}: ${subject.replaceAll('`', '')} is left as it is, because statements that have already run on it were edited.\n  Undo that and add an ALTER or INSERT at the end, or write CREATE OR REPLACE, which discards its rows.`,
      );
      return [];
    }
    const refill = table && (await isEmptiedByRestart(ask, table));
    return own.filter(({ verb }, index) => index >= done.length || (refill && verb === 'INSERT'));
  }

  try {
    const counts = new Map<string, number>();
    for (const step of steps) {
      const { subject } = step;
      const index = counts.get(subject) ?? 0;
      counts.set(subject, index + 1);
      try {
        if (index === 0) due.set(subject, await stepsDue(step));
        if (!due.get(subject)?.includes(step)) continue;
        await ask(step.sql);
      } catch (error) {
        throw new OperatorError(`${file}:${step.line}: ${explain(error)}`);
      }
      const done = applied.get(subject) ?? [];
      done[index] = step.spelling;
      writeFileSync(appliedFile, JSON.stringify([...applied.set(subject, done)]));
    }
    return notes;
  } finally {
    await session.close();
  }
}

async function isEmptiedByRestart(ask: Ask, table: string): Promise<boolean> {
  if ((await ask(`EXISTS ${table}`)) === '0') return false;
  const isInMemory = /\bENGINE = Memory\b/.test(await ask(`SHOW CREATE ${table} FORMAT TSVRaw`));
  return isInMemory && (await ask(`SELECT count() FROM ${table}`)) === '0';
}
