import type { Database, Statement } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { quoteString, unquote } from '../sql/quote.ts';
import { nameOf, type Token, tokenize } from '../sql/tokens.ts';
import { type Reference, readReferences, readViewReferences } from './references.ts';
import type { Sources } from './sources.ts';
import {
  COUNTED_ENGINES,
  type GuardedTable,
  mayRead,
  qualifiedNames,
  readTables,
  type Table,
} from './system-tables.ts';

/** Those that never change, and the one that a recursive `WITH` makes for itself. */
const CONSTANT_TABLES =
  /^system\.(one|numbers|numbers_mt|zeros|zeros_mt|primes)$|^_temporary_and_external_tables\./;

interface Trace {
  /** Tables whose contents the queries see. Each must be watched or polled. */
  readonly read: Set<Table>;
  /** Reasons, by source. */
  readonly polled: Map<string, string>;
  /** Names of what is read but not listed, for notifications. */
  readonly unlisted: Set<string>;
  readsClock: boolean;
}

/** How a server's tables lean on each other, as of one moment. */
export class Lineage {
  readonly #grants = new Map<GuardedTable, boolean>();

  private constructor(
    private readonly database: Database,
    private readonly currentDatabase: string,
    readonly tables: ReadonlyMap<string, Table>,
  ) {}

  static async read(database: Database): Promise<Lineage> {
    const [current] = await database.rows<[string]>({ sql: 'SELECT currentDatabase()' });
    return new Lineage(database, String(current), await readTables(database));
  }

  find(name: string): Table | undefined {
    return this.tables.get(name) ?? this.tables.get(`${this.currentDatabase}.${name}`);
  }

  async trace(statements: readonly Statement[]): Promise<Sources> {
    const trace: Trace = { read: new Set(), polled: new Map(), unlisted: new Set(), readsClock: false };
    for (const statement of statements) {
      await this.#attempt(trace, 'the query', readReferences(this.database, statement));
    }
    // A set's iterator also visits what is added on the way.
    for (const table of trace.read) await this.#attempt(trace, table.id, this.#lookInside(table, trace));
    const related = new Set(trace.read);
    for (const table of related) for (const writer of this.#writersOf(table)) related.add(writer);
    return {
      statements,
      tables: [...trace.unlisted, ...[...related].map(({ id }) => id)].sort(),
      polled: [...trace.polled].map(([source, reason]) => ({ source, reason })),
      readsClock: trace.readsClock,
    };
  }

  async #attempt(trace: Trace, source: string, references: Promise<Reference[]>): Promise<void> {
    try {
      for (const reference of await references) await this.#add(trace, reference);
    } catch (error) {
      if (!isFault(error, 'statement', 'view')) throw error;
      trace.polled.set(
        source,
        `what it reads could not be traced (ClickHouse error ${error.errorNumber ?? 'unknown'})`,
      );
    }
  }

  async #add(trace: Trace, reference: Reference): Promise<void> {
    if (reference.kind === 'clock') trace.readsClock = true;
    else if (reference.kind === 'merge') {
      const { database = this.currentDatabase, pattern } = reference;
      const names = await this.#matching(`database = ${quoteString(database)}`, pattern);
      for (const name of names) await this.#add(trace, name);
    } else if (!CONSTANT_TABLES.test(reference.name)) {
      const table = this.find(reference.name);
      if (table && (reference.kind !== 'call' || table.engine === 'View')) trace.read.add(table);
      else if (reference.kind === 'call')
        trace.polled.set(`${reference.name}()`, 'its contents cannot be watched');
      else if (reference.kind === 'table') {
        trace.unlisted.add(reference.name);
        trace.polled.set(reference.name, 'it is not a local table that this user can see');
      }
    }
  }

  /** Gives what reading a table reads in turn, and notes it if the table cannot be watched. */
  async #lookInside(table: Table, { polled }: Trace): Promise<Reference[]> {
    const { id, engine, engineArguments } = table;
    if (engine === 'View') return readViewReferences(this.database, table.select);
    if (engine === 'Merge') {
      const [databases, pattern] = engineArguments;
      const name = quoteString(literal(databases));
      const isPattern = databases?.[0]?.text === 'REGEXP';
      return this.#matching(isPattern ? `match(database, ${name})` : `database = ${name}`, literal(pattern));
    }
    const reason = await this.#whyUnwatchable(table);
    if (reason) polled.set(id, reason);
    const target = this.targetOf(table);
    return target ? [{ kind: 'table', name: target }] : [];
  }

  async #whyUnwatchable({ engine, engineArguments, create }: Table): Promise<string | undefined> {
    const grant = async (name: GuardedTable): Promise<string | undefined> => {
      if (!this.#grants.has(name)) this.#grants.set(name, await mayRead(this.database, name));
      return this.#grants.get(name) ? undefined : `this user lacks the grant SELECT ON system.${name}`;
    };
    if (engine.endsWith('MergeTree')) return grant('parts');
    if (engine === 'Dictionary') {
      const isLoadedWhole = !/\bLAYOUT\(\w*(DIRECT|CACHE)\b/i.test(create);
      return isLoadedWhole ? grant('dictionaries') : 'its layout asks the source at query time';
    }
    if (engine === 'Distributed')
      return (await grant('clusters')) ?? this.#whyRemote(literal(engineArguments[0]));
    const isWatched = [...COUNTED_ENGINES, 'MaterializedView', 'Alias', 'Null'].includes(engine);
    return isWatched ? undefined : `the ${engine} engine cannot be watched`;
  }

  async #whyRemote(cluster: string): Promise<string | undefined> {
    const shards = await this.database.rows<[isLocal: number]>({
      sql: `SELECT max(is_local) FROM system.clusters WHERE cluster = ${quoteString(cluster)} GROUP BY shard_num`,
    });
    return shards.length > 0 && shards.every(([isLocal]) => isLocal) ? undefined : 'it has a remote shard';
  }

  /** ClickHouse does the matching, as its patterns are not JavaScript's. */
  async #matching(databases: string, pattern: string): Promise<Reference[]> {
    const rows = await this.database.rows<[string]>({
      sql: `SELECT concat(database, '.', name) FROM system.tables
        WHERE ${databases} AND match(name, ${quoteString(pattern)})`,
    });
    return rows.map(([name]) => ({ kind: 'table', name }));
  }

  /** Where the rows written to a table end up, if that is another table. */
  targetOf({ database, engine, engineArguments, storage }: Table): string | undefined {
    const [first, second, third] = engineArguments.map(literal);
    if (engine === 'Distributed') return `${second || this.currentDatabase}.${third}`;
    if (engine === 'Buffer') return second ? `${first || database}.${second}` : undefined;
    if (engine === 'Alias') return second ? `${first}.${second}` : `${database}.${first}`;
    return storage;
  }

  /** The tables that a writer may announce when its rows end up in this one. */
  #writersOf(table: Table): Table[] {
    const names = [...table.loadsFrom, ...qualifiedNames(tokenize(table.select))];
    return [
      ...names.flatMap((name) => this.tables.get(name) ?? []),
      ...[...this.tables.values()].filter((other) => this.targetOf(other) === table.id),
    ];
  }
}

/** The string or name that an engine's argument holds. */
function literal(argument: readonly Token[] = []): string {
  const string = argument.find(({ kind }) => kind === 'string');
  return string ? unquote(string.text) : (nameOf(argument[0]) ?? '');
}
