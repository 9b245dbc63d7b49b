import { nearMiss } from '../catalog/problems.ts';
import type { Database } from '../clickhouse/database.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import { quoteString, unquote } from '../sql/quote.ts';
import { nameOf, type Token, tokenize } from '../sql/tokens.ts';
import {
  type GuardedTable,
  mayRead,
  qualifiedNames,
  readTables,
  type TableDefinition,
} from './system-tables.ts';
import { readTableName } from './table-names.ts';

/** The settings of the user's profile that bear on what a query reads. */
const PROFILE_SETTINGS = [
  'final',
  'select_sequential_consistency',
  'additional_table_filters',
  'additional_result_filter',
];

/** How a server's tables lean on each other, as of one moment. One is read for each load of the schema. */
export class Lineage {
  readonly #answers = new Map<string, Promise<unknown>>();

  private constructor(
    readonly database: Database,
    private readonly currentDatabase: string,
    readonly tables: ReadonlyMap<string, TableDefinition>,
    /** Those of `PROFILE_SETTINGS`. */
    readonly settings: readonly { readonly name: string; readonly value: string }[],
  ) {}

  static async read(database: Database): Promise<Lineage> {
    const rows = await database.rows<[current: string, name: string, value: string]>({
      sql: `SELECT currentDatabase(), name, value FROM system.settings WHERE name IN (${PROFILE_SETTINGS.map(quoteString)})`,
    });
    const settings = rows.map(([, name, value]) => ({ name, value }));
    return new Lineage(database, rows[0]?.[0] ?? '', await readTables(database), settings);
  }

  /** Asks the server something at most once, however many views need the answer. */
  once<Answer>(question: string, ask: (database: Database) => Promise<Answer>): Promise<Answer> {
    const answer = this.#answers.getOrInsertComputed(question, () => ask(this.database));
    return answer as Promise<Answer>;
  }

  mayRead(table: GuardedTable): Promise<boolean> {
    return this.once(`grant on ${table}`, (database) => mayRead(database, table));
  }

  find(name: string): TableDefinition | undefined {
    return this.tables.get(name) ?? this.tables.get(`${this.currentDatabase}.${name}`);
  }

  /** Finds a table by its name as a person has typed it. Throws a `Mismatch` if there is none. */
  require(text: string): TableDefinition {
    const table = this.find(readTableName(text) ?? '');
    if (table) return table;
    const names = [...this.tables.values()].map(({ id, name }) => (text.includes('.') ? id : name));
    throw new Mismatch(`There is no table "${text}" that this user can see.`, nearMiss(text, names));
  }

  /** Where the rows written to a table end up, if that is another table. */
  targetOf({ database, engine, engineArguments, storage }: TableDefinition): string | undefined {
    const [first, second, third] = engineArguments.map(literalIn);
    if (engine === 'Distributed') return `${second || this.currentDatabase}.${third}`;
    if (engine === 'Buffer') return second ? `${first || database}.${second}` : undefined;
    if (engine === 'Alias') return second ? `${first}.${second}` : `${database}.${first}`;
    return storage;
  }

  /** The tables that reading this one reads in turn. */
  async tablesBehind(table: TableDefinition): Promise<string[]> {
    const [databases, pattern] = table.engineArguments;
    if (table.engine !== 'Merge') return [this.targetOf(table) ?? []].flat();
    return this.matching(literalIn(pattern), literalIn(databases), databases?.[0]?.text === 'REGEXP');
  }

  /** The tables whose names match. ClickHouse does the matching, as its patterns are not JavaScript's. */
  async matching(
    pattern: string,
    database = this.currentDatabase,
    isDatabasePattern = false,
  ): Promise<string[]> {
    const sql = `SELECT concat(database, '.', name) FROM system.tables
      WHERE ${isDatabasePattern ? 'match' : 'equals'}(database, ${quoteString(database)}) AND match(name, ${quoteString(pattern)})`;
    return (await this.once(sql, () => this.database.rows<[string]>({ sql }))).flat();
  }

  /** These tables, and all that a writer may announce when its rows end up in one of them. Sorted. */
  withWriters(tables: Iterable<string>): string[] {
    const names = new Set(tables);
    // A set's iterator also visits what is added on the way.
    for (const name of names) {
      const table = this.tables.get(name);
      for (const writer of table ? this.#writersOf(table) : []) names.add(writer.id);
    }
    return [...names].sort();
  }

  #writersOf(table: TableDefinition): TableDefinition[] {
    const names = [...table.loadsFrom, ...qualifiedNames(tokenize(table.select))];
    return [
      ...names.flatMap((name) => this.tables.get(name) ?? []),
      ...[...this.tables.values()].filter((other) => this.targetOf(other) === table.id),
    ];
  }
}

/** The string or name that an engine's argument holds. */
export function literalIn(argument: readonly Token[] = []): string {
  const string = argument.find(({ kind }) => kind === 'string');
  return string ? unquote(string.text) : (nameOf(argument[0]) ?? '');
}
