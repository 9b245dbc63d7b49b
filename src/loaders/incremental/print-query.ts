import { aliasOf, print } from '../../analysis/print.ts';
import type { Column, Expression, Join, Limit, Query, Source } from '../../analysis/tree.ts';
import { quoteIdentifier, quoteString } from '../../sql/quote.ts';
import { Ineligible, refuseIf } from './ineligible.ts';

// Writes parts of a tree back as SQL that can run. Whatever the tree does not hold in full makes it `Ineligible`.

const ARRAY_ITEM = /^__array_join_exp_/;

/** SQL that stands in a tree as it is. */
export function verbatim(sql: string): Expression {
  return { kind: 'variable', name: sql };
}

export function sqlOf(expression: Expression): string {
  return print(expression, (node) => {
    if (node.kind === 'column') return specialColumnOf(node);
    if (node.kind === 'constant')
      refuseIf(node.value === undefined, 'it has a constant that cannot be written back exactly');
    if (node.kind === 'query') return `(${queryOf(node)})`;
    if ('id' in node) throw unprintable(node);
    return undefined;
  });
}

function specialColumnOf({ source, name, type, definition: [left, right] }: Column): string | undefined {
  if (ARRAY_ITEM.test(name)) return aliasOf(source) + name;
  // One of USING. In the joins that are printed, it has the left side's value.
  return left && right && `_CAST(${sqlOf(left)}, ${quoteString(type)})`;
}

/** What follows FROM. */
export function fromOf(source: Source): string {
  refuseIf(source.sample !== undefined, 'it has SAMPLE');
  switch (source.kind) {
    case 'table': {
      const name = source.name
        .split(/\.(.*)/s, 2)
        .map(quoteIdentifier)
        .join('.');
      return `${name} AS ${aliasOf(source.id)}${source.isFinal ? ' FINAL' : ''}`;
    }
    case 'query':
      return `(${queryOf(source)}) AS ${aliasOf(source.id)}`;
    case 'join':
      return joinOf(source);
    case 'arrayJoin': {
      const arrays = source.arrays.map(
        (array) => `${sqlOf((array as Column).definition[0] as Expression)} AS ${sqlOf(array)}`,
      );
      return `${fromOf(source.from)} ${source.isLeft ? 'LEFT ' : ''}ARRAY JOIN ${arrays.join(', ')}`;
    }
    default:
      throw unprintable(source);
  }
}

/** These treat each row of the left side by itself, and leave nothing to chance. */
function joinOf({ type, strictness, left, right, on }: Join): string {
  if (/^(CROSS|COMMA)$/.test(type)) return `${fromOf(left)} CROSS JOIN ${fromOf(right)}`;
  refuseIf(
    !/^(INNER ALL|LEFT ALL|LEFT ANTI)$/.test(`${type} ${strictness}`),
    `it aggregates the rows of a ${type} ${strictness} JOIN. Write INNER JOIN or LEFT JOIN, with the large table first`,
  );
  return `${fromOf(left)} ${strictness} ${type} JOIN ${fromOf(right)} ON ${on.map(sqlOf).join(' AND ')}`;
}

export function queryOf(query: Query, from = fromOf(query.from)): string {
  const { columns, prewhere, where, groupBy, totals = '', having, qualify, orderBy, limitBy, limit } = query;
  refuseIf(totals && !totals.startsWith('WITH'), `it has ${totals}. Write WITH ROLLUP or WITH CUBE`);
  const clause = (keyword: string, items: readonly string[], separator = ', '): string =>
    items.length > 0 ? `${keyword} ${items.join(separator)}` : '';
  const all = (keyword: string, conditions: readonly Expression[]): string =>
    clause(keyword, conditions.map(sqlOf), ' AND ');
  const limitOf = ({ count, offset }: Limit): string =>
    `${count ? `LIMIT ${sqlOf(count)}` : ''} ${offset ? `OFFSET ${sqlOf(offset)}` : ''}`;
  const sorts = orderBy.map(({ value, order, fill }) => {
    const bounds = [...(fill ?? [])].map(([keyword, bound]) => `${keyword} ${sqlOf(bound)}`);
    return `${sqlOf(value)} ${order}${fill ? ` WITH FILL ${bounds.join(' ')}` : ''}`;
  });
  return [
    clause(
      query.isDistinct ? 'SELECT DISTINCT' : 'SELECT',
      columns.map(({ name, value }) => `${sqlOf(value)} AS ${quoteIdentifier(name)}`),
    ),
    `FROM ${from}`,
    all('PREWHERE', prewhere),
    all('WHERE', where),
    clause('GROUP BY', groupBy.map(sqlOf)),
    totals,
    all('HAVING', having),
    all('QUALIFY', qualify),
    clause('ORDER BY', sorts),
    limitOf(limitBy),
    clause('BY', limitBy.keys.map(sqlOf)),
    limitOf(limit),
    limit.withTies ? 'WITH TIES' : '',
  ].join(' ');
}

export function unprintable(source: Source): Ineligible {
  if (source.kind === 'unknown') return new Ineligible(`it cannot be analysed (${source.reason})`);
  if (source.kind === 'union')
    return new Ineligible('it aggregates the rows of a UNION. Aggregate in each of its parts first');
  if (source.kind === 'table') return new Ineligible(`it has IN ${source.name}. Write a subquery`);
  return new Ineligible(
    'its aggregate reads a table function, a parameterised view or a subquery without FROM',
  );
}
