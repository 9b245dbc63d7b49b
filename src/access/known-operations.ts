import { readFileSync } from 'node:fs';
import { printExecutableGraphQLDocument } from '@graphql-tools/documents';
import {
  type DocumentNode,
  type GraphQLSchema,
  isExecutableDefinitionNode,
  parse,
  TokenKind,
  validate,
} from 'graphql';
import type { Logger } from 'pino';
import { z } from 'zod';
import { ClientError, messageOf, OperatorError } from '../errors.ts';

const fileSchema = z.record(z.string(), z.string());

/** Some clients and versions of Code Generator name the algorithm before a hash, and some do not. */
function bare(hash: string): string {
  return hash.replace(/^sha\d+:/i, '').toLowerCase();
}

function bracesIn({ loc }: DocumentNode): number {
  let count = 0;
  for (let token = loc?.startToken.next; token; token = token.next)
    if (token.kind === TokenKind.BRACE_L) count++;
  return count;
}

export function unknownOperation(): ClientError {
  return new ClientError('FORBIDDEN', 'This operation is not among the known ones.');
}

/** The operations that clients may send, from Code Generator's `persisted-documents.json`. */
export class KnownOperations {
  /** By hash. */
  readonly #documents = new Map<string, DocumentNode>();
  readonly #printed = new Set<string>();
  readonly #braces = new Set<number>();
  readonly #verdicts = new WeakMap<DocumentNode, boolean>();

  /** Throws an `OperatorError` that says what is wrong with the file. */
  constructor(file: string) {
    const attempt = <T>(what: string, step: () => T): T => {
      try {
        return step();
      } catch (cause) {
        throw new OperatorError(`${file} (--operations) ${what}: ${messageOf(cause)}`, { cause });
      }
    };
    const text = attempt('cannot be read', () => new TextDecoder().decode(readFileSync(file)));
    const { data } = fileSchema.safeParse(attempt('is not JSON', () => JSON.parse(text)));
    if (!data || Object.keys(data).length === 0) {
      throw new OperatorError(
        `${file} (--operations) lists no operations. Expected {"HASH": "subscription …", …}, as in Code Generator's persisted-documents.json.`,
      );
    }
    for (const [hash, source] of Object.entries(data)) {
      const document = attempt(`has a bad operation under ${JSON.stringify(hash)}`, () => {
        const parsed = parse(source);
        if (!parsed.definitions.every(isExecutableDefinitionNode)) throw new Error('It defines types.');
        return parsed;
      });
      this.#documents.set(bare(hash), document);
      this.#printed.add(printExecutableGraphQLDocument(document));
      this.#braces.add(bracesIn(document));
    }
  }

  textOf(hash: unknown): string | undefined {
    return typeof hash === 'string' ? this.#documents.get(bare(hash))?.loc?.source.body : undefined;
  }

  /** These are no reason to stop: the file may be newer than the schema, or serve older clients too. */
  warnOfMisfits(schema: GraphQLSchema, log: Logger): void {
    for (const [hash, document] of this.#documents) {
      const [error] = validate(schema, document);
      if (error) log.warn({ hash, cause: error.message }, 'a known operation does not fit the schema');
    }
  }

  /** Layout and the order of fields do not count, as Code Generator sorts them in the file but not for the client. */
  has(document: DocumentNode): boolean {
    // Sorting a deeply nested document is slow, so what cannot match is not sorted.
    return this.#verdicts.getOrInsertComputed(
      document,
      () =>
        this.#braces.has(bracesIn(document)) && this.#printed.has(printExecutableGraphQLDocument(document)),
    );
  }
}
