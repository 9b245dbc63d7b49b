import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { type DefinitionNode, GraphQLError, Lexer, parse, Source, TokenKind } from 'graphql';
import { messageOf, OperatorError } from '../errors.ts';
import { problemOf, type Report } from './problems.ts';

/** A text file without its byte-order mark, with LF line ends. */
export function readText(file: string): string {
  return new TextDecoder().decode(readFileSync(file)).replace(/\r\n?/g, '\n');
}

function schemaFiles(folder: string): string[] {
  return readdirSync(folder)
    .sort()
    .filter((name) => !name.startsWith('.') && name !== 'node_modules')
    .map((name) => join(folder, name))
    .flatMap((path) => {
      if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return schemaFiles(path);
      return /\.graphql$/i.test(path) ? [path] : [];
    });
}

function readSources(folder: string): Source[] {
  try {
    return schemaFiles(folder).map((file) => new Source(readText(file), file));
  } catch (cause) {
    throw new OperatorError(`Cannot read the schema folder ${folder}: ${messageOf(cause)}`, { cause });
  }
}

/** Parses every `*.graphql` file in a folder and its subfolders, in the order of their names. */
export function readDocuments(folder: string, report: Report): DefinitionNode[] {
  const sources = readSources(folder);
  if (sources.length === 0) throw new OperatorError(`The schema folder ${folder} holds no *.graphql file.`);
  return sources.flatMap((source) => {
    try {
      const onlyComments = new Lexer(source).lookahead().kind === TokenKind.EOF;
      return onlyComments ? [] : parse(source).definitions;
    } catch (error) {
      if (!(error instanceof GraphQLError)) throw error;
      report(problemOf(error));
      return [];
    }
  });
}
