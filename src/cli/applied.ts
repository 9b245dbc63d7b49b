import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import type { Step } from './table-steps.ts';

/** Which statements of `tables.sql` have run. It is a log, written after each, so a crash forgets none. */
export class Applied {
  readonly #file: string;
  readonly #spellings = new Map<string, string[]>();

  constructor(file: string) {
    this.#file = file;
    const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
    for (const line of lines) this.#note(JSON.parse(line));
  }

  /** The spellings of those that have run on a subject since it last started over, in order. */
  on(subject: string): readonly string[] {
    return this.#spellings.get(subject) ?? [];
  }

  add({ subject, index, spelling, verb }: Step): void {
    // Refilling a Memory table is not starting it over.
    if (verb === 'INSERT' && this.on(subject)[index] === spelling) return;
    appendFileSync(this.#file, `${JSON.stringify({ subject, index, spelling })}\n`);
    this.#note({ subject, index, spelling });
  }

  #note({ subject, index, spelling }: Pick<Step, 'subject' | 'index' | 'spelling'>): void {
    const spellings = (index > 0 && this.#spellings.get(subject)) || [];
    spellings[index] = spelling;
    this.#spellings.set(subject, spellings);
  }
}
