import { type ReactNode, useMemo, useState } from 'react';
import { TableChart } from './chart.tsx';
import type { Progress } from './run.ts';
import { clippedJson, isNumeric, type Table, tablesOf } from './tables.ts';

export const FORMS = ['JSON', 'Table', 'Chart'] as const;
export type Form = (typeof FORMS)[number];

/** More rows than this at once would make each message slow to draw. */
const PAGE_ROWS = 200;

/** The current result, with diffs applied and a feed's rows gathered. */
export function CurrentResult({ progress, form }: { progress: Progress; form: Form }): ReactNode {
  const { data: given, history, operation } = progress;
  const [limit, setLimit] = useState(PAGE_ROWS);
  const { content, isClipped } = useMemo(() => {
    const data = operation?.kind === 'feed' ? (given as unknown[]).toReversed() : given;
    if (form === 'JSON') {
      const { text, isClipped } = clippedJson(data, limit);
      return { content: <pre>{text}</pre>, isClipped };
    }
    const tables = tablesOf(data, limit);
    // Single values are drawn as they have changed over time.
    const drawn = (table: Table): Table =>
      !table.name && history.length > 0 ? (tablesOf(history, history.length)[0] as Table) : table;
    const content = tables.map((table) => (
      <section key={table.name}>
        {table.name && <h3>{table.name}</h3>}
        {form === 'Table' ? <Rows table={table} /> : <TableChart table={drawn(table)} />}
        {table.rows.length < table.length && (
          <p className="hint">
            The first {table.rows.length.toLocaleString('en')} of {table.length.toLocaleString('en')} rows
          </p>
        )}
      </section>
    ));
    return { content, isClipped: tables.some(({ rows, length }) => rows.length < length) };
  }, [given, history, operation, form, limit]);

  return (
    <>
      {content}
      {isClipped && (
        <p>
          <button type="button" onClick={() => setLimit(limit + 5 * PAGE_ROWS)}>
            Show more
          </button>{' '}
          <button type="button" onClick={() => download(given)}>
            Download all
          </button>
        </p>
      )}
    </>
  );
}

function Rows({ table: { columns, rows } }: { table: Table }): ReactNode {
  if (rows.length === 0) return <p className="hint">No rows</p>;
  const align = (column: string): string | undefined => (isNumeric(rows[0]?.[column]) ? 'number' : undefined);
  return (
    <table>
      <thead>
        <tr>
          {columns.map((column) => (
            <th key={column} className={align(column)}>
              {column}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, at) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: rows need have no key, and their cells have no state.
          <tr key={at}>
            {columns.map((column) => (
              <td key={column} className={align(column)}>
                {Array.isArray(row[column]) ? clippedJson(row[column], 10).text : String(row[column] ?? '')}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function download(data: unknown): void {
  const href = URL.createObjectURL(new Blob([JSON.stringify(data)], { type: 'application/json' }));
  Object.assign(document.createElement('a'), { href, download: 'result.json' }).click();
  URL.revokeObjectURL(href);
}
