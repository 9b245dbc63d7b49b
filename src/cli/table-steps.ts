import { quoteIdentifier } from '../sql/quote.ts';
import { nameOf, tokenize } from '../sql/tokens.ts';

/** One statement of `tables.sql`. */
export interface Step {
  readonly sql: string;
  readonly line: number;
  /** Without layout and comments, so that tidying the file is not an edit. */
  readonly spelling: string;
  readonly verb: string;
  /** The quoted name of the table, view or dictionary that it makes or changes. */
  readonly table: string | undefined;
  /** Its table, or else itself. */
  readonly subject: string;
  /** All the statements on that subject, and its own place among them. */
  readonly siblings: readonly Step[];
  readonly index: number;
  /** It discards whatever the table held. */
  readonly startsOver: boolean;
}

/** The words before a table's name. */
const HEAD =
  /^(INSERT INTO( TABLE(?= ))?(?! (TABLE )?FUNCTION )|(CREATE( OR REPLACE)?|ALTER|DROP|TRUNCATE) (TABLE|(MATERIALIZED )?VIEW|DICTIONARY)( IF( NOT)? EXISTS)?)(?= )/i;

export function stepsOf(statements: readonly { sql: string; line: number }[]): Step[] {
  let database = 'default';
  const bySubject = new Map<string, Step[]>();
  return statements.map(({ sql, line }) => {
    const tokens = tokenize(sql);
    const spelling = tokens.map(({ text }) => text).join(' ');
    const verb = tokens[0]?.text.toUpperCase() ?? '';
    if (verb === 'USE') database = nameOf(tokens.at(-1)) ?? database;
    const head = HEAD.exec(spelling)?.[0];
    const [first, dot, second] = head ? tokens.slice(head.split(' ').length) : [];
    const names = dot?.text === '.' ? [nameOf(first), nameOf(second)] : [database, nameOf(first)];
    const table = names.every((name) => name !== undefined)
      ? names.map(quoteIdentifier).join('.')
      : undefined;
    const startsOver = /^(DROP|CREATE OR REPLACE) /i.test(spelling);
    const subject = table ?? spelling;
    const siblings = bySubject.get(subject) ?? [];
    const step = { sql, line, spelling, verb, table, subject, siblings, index: siblings.length, startsOver };
    siblings.push(step);
    bySubject.set(subject, siblings);
    return step;
  });
}
