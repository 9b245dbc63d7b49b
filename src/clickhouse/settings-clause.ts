import { quoteString } from '../sql/quote.ts';
import { splitSettings } from '../sql/statements.ts';
import { findPhrase, tokenize } from '../sql/tokens.ts';
import type { Request } from './request.ts';

/**
 * The SQL with the settings written into it, where no proxy can drop them. A read gets them after its format,
 * where they hold for every branch of a UNION, and where a clause of its own still wins.
 */
export function withSettingsClause({ sql, format, settings = {}, data }: Request<unknown>): string {
  const { query, settings: own } = data === undefined ? splitSettings(sql) : { query: sql, settings: '' };
  // In 24.8 the outer clause would win.
  const ownNames = tokenize(own).map(({ text }) => text);
  const clause = `SETTINGS ${Object.entries(settings)
    .filter(([name]) => !ownNames.includes(name))
    .map(([name, value]) => `${name} = ${typeof value === 'string' ? quoteString(value) : value}`)
    .join(', ')}`;
  if (data !== undefined) return sql.replace(/ FORMAT \w+$/, (end) => ` ${clause}${end}`);
  // This is the one statement that the gateway sends that takes no clause. No setting changes its answer.
  if (sql.startsWith('CHECK GRANT')) return sql;
  // After a query in brackets, its own clause already is the statement's, and there can be only one.
  if (own && !endsInSelect(query))
    return `${query}\nFORMAT ${format} ${clause},${own.slice('SETTINGS'.length)}`;
  return `${sql}\nFORMAT ${format} ${clause}`;
}

/** False for `DESCRIBE (…)` and `… UNION ALL (…)`, whose last SELECT is in brackets. */
function endsInSelect(query: string): boolean {
  const tokens = tokenize(query);
  const select = findPhrase(tokens, 'SELECT', 0).at(-1);
  if (select === undefined) return false;
  const rest = tokens.slice(select).filter(({ depth }) => depth === 0);
  // `* EXCEPT (a)` comes before FROM, and so is followed by more than its brackets.
  return !/ (UNION|INTERSECT|EXCEPT)( ALL| DISTINCT)? \( \)$/i.test(rest.map(({ text }) => text).join(' '));
}
