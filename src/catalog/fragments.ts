import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type GraphQLArgument, type GraphQLEnumType, getNullableType, isEnumType } from 'graphql';
import { messageOf } from '../errors.ts';
import { linesBefore, parameterOf, type Token, tokenize } from '../sql/tokens.ts';
import { directiveOn } from './directives.ts';
import { inputsTo } from './input-paths.ts';
import { type Place, placeOf, type Report } from './problems.ts';
import { placeAt, type Written, writtenIn, writtenInFile } from './written.ts';

/** What a `{name:SQL}` stands for: a file's text, or one text for each value of an enum argument. */
export type Fragment =
  | { readonly kind: 'file'; readonly written: Written }
  | { readonly kind: 'choice'; readonly byValue: ReadonlyMap<string, Written> };

export type Fragments = ReadonlyMap<string, Fragment>;

/** A field's SQL, and where the names in it are looked for. */
export interface Including {
  readonly name: string;
  readonly args: readonly GraphQLArgument[];
  readonly schemaFile: string;
  readonly folder: string;
}

/** ClickHouse takes no longer statement by default. Files that include each other twice would double it each time. */
const MOST_CHARACTERS = 262_144;

/** The name in a `{name:SQL}`. */
export function fragmentNameOf(token: Token): string | undefined {
  if (token.kind !== 'parameter') return undefined;
  const { name, type } = parameterOf(token);
  return type.toUpperCase() === 'SQL' ? name : undefined;
}

export function textsOf(fragment: Fragment): Written[] {
  return fragment.kind === 'file' ? [fragment.written] : [...fragment.byValue.values()];
}

/** Finds every `{name:SQL}` that some choice can lead to, and reports those that are missing or circular. */
export function readFragments(root: Written, including: Including, report: Report): Fragments {
  const fragments = new Map<string, Fragment>();
  const lengths = new Map<string, number>();
  const complain = (place: Place, message: string, mend: string): undefined =>
    void report({ place, message: `${including.name}: ${message}`, mend });

  /** Gives the most characters that the text can come to. */
  function visit(written: Written, path: readonly string[]): number {
    let length = written.sql.length;
    for (const token of tokenize(written.sql)) {
      const name = fragmentNameOf(token);
      if (name === undefined) continue;
      const place = placeAt(written, token.start);
      if (path.includes(name)) {
        const circle = [...path.slice(path.indexOf(name)), name].join(' → ');
        complain(
          place,
          `{${name}:SQL} includes itself: ${circle}.`,
          'Move what they share to a file of its own.',
        );
      } else if (!lengths.has(name)) {
        const fragment = findFragment(name, including, (message, mend) => complain(place, message, mend));
        if (fragment) fragments.set(name, fragment);
        const texts = fragment ? textsOf(fragment) : [];
        lengths.set(name, Math.max(0, ...texts.map((text) => visit(text, [...path, name]))));
      }
      length += lengths.get(name) ?? 0;
    }
    return length;
  }

  if (visit(root, []) > MOST_CHARACTERS && fragments.size > 0) {
    const message = `with its includes, the SQL has more than ${MOST_CHARACTERS} characters.`;
    complain(placeAt(root, 0), message, 'Include the text once, in a WITH clause.');
  }
  return fragments;
}

function findFragment(
  name: string,
  { args, schemaFile, folder }: Including,
  complain: (message: string, mend: string) => undefined,
): Fragment | undefined {
  const input = inputsTo(args, name)?.at(-1);
  const type = getNullableType(input?.type);
  if (isEnumType(type)) return { kind: 'choice', byValue: spellingsAsSql(type) };
  const paths = [...new Set([dirname(schemaFile), folder].map((place) => join(place, `${name}.sql`)))];
  const path = paths.find(existsSync);
  if (!path) {
    return complain(
      `{${name}:SQL} names no enum argument, and there is no ${paths.join(' or ')}.`,
      input
        ? `A client's text never becomes SQL. Make "${name}" an enum, with the SQL in @value(is: "...").`
        : 'Create that file, or add an enum argument of that name.',
    );
  }
  try {
    const written = writtenInFile(path);
    const end = tokenize(written.sql).findLast(({ text }) => text !== ';')?.end ?? 0;
    return { kind: 'file', written: { ...written, sql: written.sql.slice(0, end) } };
  } catch (error) {
    return complain(`cannot read ${path}: ${messageOf(error)}`, 'Make it a text file that can be read.');
  }
}

function spellingsAsSql(type: GraphQLEnumType): Map<string, Written> {
  return new Map(
    type.getValues().map((value) => {
      const spelling = directiveOn(value, 'value')?.is;
      const bare = { sql: value.name, lines: [placeOf(value.astNode)] };
      return [value.name, spelling === undefined ? bare : writtenIn(value, 'is', spelling)];
    }),
  );
}

/**
 * The SQL with each `{name:SQL}` written out, and each other parameter under the name that `rename` gives it.
 * A fragment gets lines of its own. So a comment in it hides nothing, and each line has one origin.
 */
export function spell(
  written: Written,
  fragments: Fragments,
  chosen: (name: string) => string,
  rename: (name: string) => string,
): Written {
  const { sql } = written;
  const lines = [placeAt(written, 0)];
  let text = '';
  let copied = 0;
  const copyUpTo = (end: number): void => {
    text += sql.slice(copied, end);
    lines.push(...written.lines.slice(linesBefore(sql, copied) + 1, linesBefore(sql, end) + 1));
  };
  for (const token of tokenize(sql).filter(({ kind }) => kind === 'parameter')) {
    const { name } = parameterOf(token);
    const fragment = fragmentNameOf(token) === undefined ? undefined : fragments.get(name);
    const nameAt = sql.indexOf(name, token.start);
    copyUpTo(fragment ? token.start : nameAt);
    copied = fragment ? token.end : nameAt + name.length;
    if (!fragment) {
      text += rename(name);
      continue;
    }
    const own = fragment.kind === 'file' ? fragment.written : fragment.byValue.get(chosen(name));
    const inner = spell(own as Written, fragments, chosen, rename);
    text += `\n${inner.sql}\n`;
    lines.push(...inner.lines, placeAt(written, token.end));
  }
  copyUpTo(sql.length);
  return { sql: text, lines };
}
