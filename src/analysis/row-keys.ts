import { quoteString } from '../sql/quote.ts';
import { bareNamesIn, clauseFrom, findPhrase, type Token, tokenize } from '../sql/tokens.ts';
import type { Lineage } from './lineage.ts';
import { among, type TableDefinition } from './system-tables.ts';

/** A table makes one row of those that agree in such a key. */
export interface RowKey {
  /** What a person would call it, such as "ORDER BY". */
  readonly clause: string;
  /** Those that stand in it by themselves. */
  readonly columns: readonly string[];
}

const ENDS_KEY = ['SET', 'TTL', 'SAMPLE', 'SETTINGS', 'SOURCE', 'LIFETIME', 'LAYOUT', 'UNIQUE', 'COMMENT'];

export async function readRowKeys(lineage: Lineage, table: TableDefinition): Promise<RowKey[]> {
  const { id, engine } = table;
  const sql = `SELECT engine_full FROM system.tables
    WHERE ${among([id], 'name')} AND concat(database, '.', name) = ${quoteString(id)}`;
  const [clauses] = await lineage.once(sql, (database) => database.rows<[string]>({ sql }));
  const tokens = tokenize(engine === 'Dictionary' ? table.create : (clauses?.[0] ?? ''));
  const keysAfter = (phrase: string, clause = phrase): RowKey[] =>
    findPhrase(tokens, phrase).map((at) => ({
      clause,
      columns: namesIn(clauseFrom(tokens, at + 2, ENDS_KEY)),
    }));

  if (engine === 'Join') {
    const [strictness, , ...columns] = namesIn(tokens.filter(({ depth }) => depth > 0));
    return strictness?.toUpperCase() === 'ALL' ? [] : [{ clause: 'join keys', columns }];
  }
  // A table in front of a dictionary does not show the key.
  if (engine === 'Dictionary') return [keysAfter('PRIMARY KEY')[0] ?? { clause: 'PRIMARY KEY', columns: [] }];
  if (!engine.endsWith('MergeTree')) return keysAfter('PRIMARY KEY');
  const combines = !/^(Replicated|Shared)?MergeTree$/.test(engine);
  return [
    ...(combines ? [keysAfter('ORDER BY')[0] ?? { clause: 'ORDER BY', columns: [] }] : []),
    ...keysAfter('GROUP BY', "TTL's GROUP BY"),
    ...keysAfter('UNIQUE KEY'),
  ];
}

function namesIn(list: readonly Token[]): string[] {
  return bareNamesIn(list[0]?.text === '(' ? clauseFrom(list, 1) : list);
}
