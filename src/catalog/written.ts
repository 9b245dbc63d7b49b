import { linesBefore } from '../sql/tokens.ts';
import type { Declared } from './directives.ts';
import { type Place, placeOf } from './problems.ts';
import { readText } from './read-documents.ts';

/** SQL, and where its author wrote it. */
export interface Written {
  /** With LF line ends. It may still end in a comment or a semicolon. */
  readonly sql: string;
  /** One for each of its lines. */
  readonly lines: readonly Place[];
}

export function placeOfLine({ lines }: Written, index: number): Place {
  return lines[index] ?? (lines.at(-1) as Place);
}

export function placeAt(written: Written, offset: number): Place {
  return placeOfLine(written, linesBefore(written.sql, offset));
}

export function writtenFrom({ file, line }: Place, sql: string): Written {
  return { sql, lines: sql.split('\n').map((_, index) => ({ file, line: line + index })) };
}

export function writtenInFile(file: string): Written {
  return writtenFrom({ file, line: 1 }, readText(file));
}

/** The value of a directive's argument. A block string's starts after its leading blank lines. */
export function writtenIn({ astNode }: Declared, argument: string, sql: string): Written {
  const value = astNode?.directives
    ?.flatMap((directive) => directive.arguments ?? [])
    .find(({ name }) => name.value === argument)?.value;
  const { file, line } = placeOf(value);
  const lead = value?.loc?.source.body.slice(value.loc.start, value.loc.end).match(/^"+\s*/)?.[0] ?? '';
  return writtenFrom({ file, line: line + lead.split('\n').length - 1 }, sql);
}
