/**
 * ClickHouse recognises a retry only in the shard and the partition that took the first try. So each sharding
 * key and partition key on the way must come out the same both times. It does if it is made only of values that
 * the client sends, by functions that are known to depend on nothing but their arguments.
 */
import { isKnownDeterministic } from '../../analysis/functions.ts';
import { findPhrase, nameOf, selectItemsOf, type Token, tokenize } from '../../sql/tokens.ts';
import { nextOf, type Route } from './routes.ts';

/** Why each column or alias may differ between two tries, for those that may. */
type Causes = Map<string, string>;

export interface UnstableKey {
  readonly route: Route;
  readonly chooses: 'shard' | 'partition';
  /** What makes it differ, such as `the default of "ts" calls now()`. */
  readonly cause: string;
}

/** Aggregates that do not depend on the order of rows, and keywords that a bracket may follow. */
const ALSO_STABLE = /^((min|max|sum|count)(If)?|AND|OR|NOT|IN|AS|WHEN|THEN|ELSE|SELECT|FROM)$/;
const BEFORE_EXPRESSION = /^(,|SELECT|WITH|FROM|JOIN)$/;

/** The first key that may differ between two tries, if the client always sends the columns named `sent`. */
export function findUnstableKey(
  route: Route,
  sent: ReadonlySet<string>,
  inherited: Causes = new Map(),
): UnstableKey | undefined {
  const causes = new Map(inherited);
  const { table, columns, partitionKey, selects } = route;
  const select = tokenize(selects ? table.select : '');
  const defaults = columns.filter(({ name }) => !selects && !sent.has(name));
  spread(causes, [
    ...defaults.map(({ name, defaultExpression }) => ({
      name,
      label: `the default of "${name}"`,
      tokens: tokenize(defaultExpression),
    })),
    ...aliasesOf(select).map((alias) => ({ ...alias, label: `"${alias.name}" in ${table.id}` })),
  ]);

  const shardingKey = (table.engine === 'Distributed' && table.engineArguments[3]) || [];
  for (const [chooses, key] of [
    ['shard', shardingKey],
    ['partition', tokenize(selects ? '' : partitionKey)],
  ] as const) {
    const cause = causeOf(key, 'its key', causes);
    if (cause) return { route, chooses, cause };
  }

  for (const next of nextOf(route)) {
    // A view reads every column of its source, and fills those that it selects.
    const filled = next.selects ? namesOf(route) : selects ? selectedOf(select, sent) : sent;
    const found = findUnstableKey(next, filled, causes);
    if (found) return found;
  }
  return undefined;
}

/** Adds the names whose expressions may differ. One expression may use another, whatever their order. */
function spread(causes: Causes, named: readonly { name: string; label: string; tokens: Token[] }[]): void {
  const { size } = causes;
  for (const { name, label, tokens } of named) {
    const cause = causes.get(name) ?? causeOf(tokens, label, causes);
    if (cause) causes.set(name, cause);
  }
  if (causes.size > size) spread(causes, named);
}

function causeOf(tokens: readonly Token[], label: string, causes: Causes): string | undefined {
  for (const [at, token] of tokens.entries()) {
    const name = nameOf(token);
    if (name === undefined) continue;
    const isCall = tokens[at + 1]?.text === '(' || /^current_(timestamp|date)$/i.test(name);
    if (isCall && !isKnownDeterministic(name) && !ALSO_STABLE.test(name)) return `${label} calls ${name}()`;
    if (!isCall && causes.has(name)) return causes.get(name);
  }
  return undefined;
}

/** Each `expression AS name`, at any depth. */
function aliasesOf(select: readonly Token[]): { name: string; tokens: Token[] }[] {
  return findPhrase(select, 'AS').flatMap((at) => {
    const name = nameOf(select[at + 1]);
    const level = (select[at] as Token).depth;
    const before = select.slice(0, at);
    const start = before.findLastIndex(
      ({ depth, text }) => depth < level || (depth === level && BEFORE_EXPRESSION.test(text)),
    );
    return name === undefined ? [] : { name, tokens: before.slice(start + 1) };
  });
}

function selectedOf(select: readonly Token[], source: ReadonlySet<string>): Set<string> {
  return new Set(
    selectItemsOf(select).flatMap((item) => {
      const last = item.at(-1);
      return last?.text === '*' ? [...source] : (nameOf(last) ?? []);
    }),
  );
}

function namesOf({ columns }: Route): Set<string> {
  return new Set(columns.map(({ name }) => name));
}
