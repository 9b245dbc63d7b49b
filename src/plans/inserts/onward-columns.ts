import { type ClickHouseType, parseType } from '../../clickhouse/values/types.ts';
import { nameOf, selectItemsOf, tokenize } from '../../sql/tokens.ts';
import { nextOf, type Route } from './routes.ts';

/** With any of these, some rows may never reach a view's table, so its types say nothing about them. */
const MAY_DROP_ROWS = /^(PREWHERE|WHERE|HAVING|QUALIFY|JOIN|LIMIT|SELECT)$/;

/** A column of a table further on, to whose type ClickHouse casts values without a word. */
export interface OnwardColumn {
  readonly tableId: string;
  readonly type: ClickHouseType;
  readonly isBehindView: boolean;
}

/** Where the values of a column go on to as they are. */
export function onwardColumnsOf(route: Route, name: string, isBehindView = false): OnwardColumn[] {
  const names = route.selects ? copiesOf(route.table.select, name) : [name];
  const onShards = route.shardColumns
    .filter((column) => column.name === name)
    .map(({ type }) => ({ tableId: `a shard of ${route.table.id}`, type: parseType(type), isBehindView }));
  const further = nextOf(route).flatMap((next) =>
    names.flatMap((copy) => {
      if (next.selects) return onwardColumnsOf(next, copy, true);
      const column = next.columns.find((other) => other.name === copy);
      if (!column) return [];
      const own = { tableId: next.table.id, type: parseType(column.type), isBehindView };
      return [own, ...onwardColumnsOf(next, copy, isBehindView)];
    }),
  );
  return [...further, ...onShards];
}

/** The names under which a view selects a column of every row as it is. */
function copiesOf(select: string, name: string): string[] {
  const tokens = tokenize(select);
  if (tokens.slice(1).some(({ text }) => MAY_DROP_ROWS.test(text))) return [];
  return selectItemsOf(tokens).flatMap((item) => {
    const isAliased = item.at(-2)?.text === 'AS';
    const expression = isAliased ? item.slice(0, -2) : item;
    const last = expression.at(-1);
    const isBare = expression.length === 1 || (expression.length === 3 && expression[1]?.text === '.');
    if (!isBare || (last?.text !== '*' && nameOf(last) !== name)) return [];
    return (isAliased && nameOf(item.at(-1))) || name;
  });
}
