import type { ASTNode, GraphQLError } from 'graphql';
import { didYouMean } from 'graphql/jsutils/didYouMean.js';
import { suggestionList } from 'graphql/jsutils/suggestionList.js';
import { OperatorError } from '../errors.ts';

export interface Place {
  readonly file: string;
  readonly line: number;
}

/** Something wrong with a schema folder. */
export interface Problem {
  readonly place: Place;
  readonly message: string;
  /** The likely way to put it right. */
  readonly mend?: string;
  /** The client's choices under which it shows, unless they are the defaults. `SchemaError` adds them to the message. */
  readonly when?: string;
}

/** Checks report and carry on, so that the user learns of every problem at once. */
export type Report = (problem: Problem) => void;

export class SchemaError extends OperatorError {
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    const sorted = distinct(problems).toSorted(
      (a, b) => a.place.file.localeCompare(b.place.file) || a.place.line - b.place.line,
    );
    super(sorted.map(formatProblem).join('\n'));
    this.problems = sorted;
  }
}

/** A problem that several choices share is told once, for the first. */
function distinct(problems: readonly Problem[]): Problem[] {
  const byText = new Map<string, Problem>();
  for (const { when, ...problem } of problems) {
    const [text, message] = [formatProblem(problem), `${problem.message} This is when ${when}.`];
    if (!byText.has(text)) byText.set(text, when ? { ...problem, message } : problem);
  }
  return [...byText.values()];
}

function formatProblem({ place, message, mend }: Problem): string {
  return `${place.file}:${place.line}: ${message}${mend ? `\n  ${mend}` : ''}`;
}

export function placeOf(node: ASTNode | null | undefined): Place {
  return { file: node?.loc?.source.name ?? 'schema', line: node?.loc?.startToken.line ?? 1 };
}

export function problemOf({ message, nodes, source, locations }: GraphQLError): Problem {
  const place = nodes
    ? placeOf(nodes.at(-1))
    : { file: source?.name ?? 'schema', line: locations?.[0]?.line ?? 1 };
  return { place, message };
}

/** `Did you mean "x"?`, or undefined if no candidate is close. */
export function nearMiss(name: string, candidates: readonly string[]): string | undefined {
  return didYouMean(suggestionList(name, candidates)).trim() || undefined;
}
