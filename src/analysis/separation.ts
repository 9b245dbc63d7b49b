import { type Refusals, refuseIf } from './batching-refusals.ts';
import { print, printColumn } from './print.ts';
import type { Expression, Join, Node, Query, Source } from './tree.ts';
import { callsOf, columnNamesOf, findAll, isAggregating, nodesOf, sidesOf } from './walk.ts';

/** What is known of the rows at one step of a query. Expressions are given as they print. */
interface Rows {
  /** The expressions that hold the value whose row this is. None while the rows do not depend on the batch. */
  readonly owners: readonly string[];
  /** Pairs of expressions that are equal in every row. */
  readonly equal: readonly (readonly string[])[];
  /** An outer join has kept rows of values outside the batch, which a filter must still remove. */
  readonly needsFilter?: boolean;
}

const INDEPENDENT: Rows = { owners: [], equal: [] };

/**
 * Proves, step by step in the order that ClickHouse runs them, that a query keeps the values of a batch apart.
 * A filter `x IN {batch}` makes `x` the owner of each row. Every later step must then treat each owner's rows by
 * themselves. Whatever it cannot prove, it refuses by throwing `Refused`.
 */
export class Separation {
  /** The uses of the parameter that were found in a filter. The caller must refuse any other. */
  readonly filters = new Set<Node>();

  constructor(
    private readonly parameter: string,
    private readonly refusals: Refusals,
    private readonly statement: { readonly isFinal: boolean; readonly interpolates: boolean },
  ) {}

  /** The positions of the columns that hold each row's owner. None if the source does not depend on the batch. */
  ownersOf(source: Source): number[] {
    if (source.kind === 'query') return this.#ownersOfQuery(source);
    if (source.kind !== 'union') return [];
    refuseIf(source.isRecursive && nodesOf([source]).some(this.#isBatch), this.refusals.recursive);
    const parts = source.parts.map((part) => this.ownersOf(part));
    const common = parts.reduce((left, right) => left.filter((position) => right.includes(position)));
    refuseIf(common.length === 0 && parts.flat().length > 0, this.refusals.union);
    return common;
  }

  readonly #isBatch = (node: Node): boolean => node.kind === 'parameter' && node.name === this.parameter;

  #ownersOfQuery(query: Query): number[] {
    const isFinal =
      this.statement.isFinal || nodesOf([query.from]).some((node) => 'isFinal' in node && node.isFinal);
    refuseIf(isFinal && nodesOf(query.prewhere).some(this.#isBatch), this.refusals.prewhere);
    // PREWHERE runs before the joins. It is as good as WHERE only on a table whose rows no join pads or picks from.
    const early = query.prewhere.filter((condition) => readsOnly(sidesOf(query.from, true), condition));
    const filtered = this.#filtered(this.#rowsOf(query.from), [...early, ...query.where]);
    refuseIf(filtered.needsFilter, this.refusals.join);
    const { owners } = this.#filtered(this.#grouped(filtered, query), query.having);
    if (owners.length === 0) return [];

    const isOwner = (node: Expression): boolean => owners.includes(print(node));
    for (const { role, partitionBy } of callsOf(query)) {
      refuseIf(role === 'window' && !partitionBy.some(isOwner), this.refusals.window);
    }
    this.#checkFillAndLimits(query, isOwner);
    const positions = query.columns.flatMap(({ value }, position) => (isOwner(value) ? position : []));
    refuseIf(positions.length === 0, this.refusals.notReturned);
    return positions;
  }

  #rowsOf(source: Source): Rows {
    if (source.kind === 'arrayJoin') return this.#rowsOf(source.from);
    if (source.kind === 'join') return this.#joined(source);
    const names = columnNamesOf(source);
    return { owners: this.ownersOf(source).map((at) => printColumn(source.id, names[at] ?? '')), equal: [] };
  }

  #joined(join: Join): Rows {
    const { type, strictness } = join;
    const [keptSide, otherSide] = type === 'RIGHT' ? [join.right, join.left] : [join.left, join.right];
    const [kept, other] = [this.#rowsOf(keptSide), this.#rowsOf(otherSide)];
    if (type === 'FULL') {
      refuseIf(kept.owners.length + other.owners.length > 0, this.refusals.join);
      return INDEPENDENT;
    }
    const isInner = type !== 'LEFT' && type !== 'RIGHT';
    const equal = isInner ? [...kept.equal, ...other.equal, ...equalitiesIn(join.on)] : kept.equal;
    if (other.owners.length === 0) return withEquals({ ...kept, equal });

    // The expressions of the kept side that the join matches with the other side's owner.
    const partners = equalPairsIn(join.on)
      .filter((pair) => pair.some((one) => other.owners.includes(print(one))))
      .flatMap((pair) => pair.filter((one) => readsOnly(sidesOf(keptSide), one)).map((one) => print(one)));
    if (kept.owners.length > 0) {
      refuseIf(!partners.some((one) => kept.owners.includes(one)), this.refusals.join);
      return withEquals({ ...kept, equal });
    }
    if (isInner && strictness === 'ALL') return withEquals({ ...other, equal });
    refuseIf(partners.length === 0, this.refusals.join);
    return withEquals({ owners: partners.slice(0, 1), equal, needsFilter: !isInner || other.needsFilter });
  }

  #filtered(before: Rows, conditions: readonly Expression[]): Rows {
    let rows = withEquals({ ...before, equal: [...before.equal, ...equalitiesIn(conditions)] });
    for (const condition of conditions) {
      if (condition.kind !== 'call' || !/^(in|globalIn|has)$/.test(condition.name)) continue;
      const [column, set] = condition.name === 'has' ? condition.args.toReversed() : condition.args;
      if (!column || !set || !this.#isBatch(set)) continue;
      this.filters.add(set);
      const owner = print(column);
      refuseIf(rows.owners.length > 0 && !rows.owners.includes(owner), this.refusals.otherColumn);
      rows = withEquals({ owners: [owner, ...rows.owners], equal: rows.equal });
    }
    return rows;
  }

  #grouped(rows: Rows, query: Query): Rows {
    if (!isAggregating(query)) return rows;
    if (rows.owners.length === 0) return INDEPENDENT;
    refuseIf(query.totals, this.refusals.totals);
    const owners = query.groupBy.map((key) => print(key)).filter((key) => rows.owners.includes(key));
    refuseIf(owners.length === 0, this.refusals.ungrouped);
    return { owners, equal: [] };
  }

  #checkFillAndLimits({ orderBy, limitBy, limit }: Query, isOwner: (node: Expression) => boolean): void {
    const firstFill = orderBy.findIndex(({ fill }) => fill);
    refuseIf(
      firstFill >= 0 && !orderBy.slice(0, firstFill).some(({ value }) => isOwner(value)),
      this.refusals.fill,
    );
    refuseIf(
      this.statement.interpolates && orderBy.some(({ fill }) => fill?.has('FROM')),
      this.refusals.interpolate,
    );
    refuseIf(limitBy.count && !limitBy.keys.some(isOwner), this.refusals.limitBy);
    const count = limit.count?.kind === 'constant' ? limit.count.value : undefined;
    refuseIf(limit.count ?? limit.offset, this.refusals.limit(count ?? '…'));
  }
}

/** The pairs of expressions that the conditions hold equal. */
function equalPairsIn(conditions: readonly Expression[]): (readonly Expression[])[] {
  return conditions.flatMap((node) => (node.kind === 'call' && node.name === 'equals' ? [node.args] : []));
}

function equalitiesIn(conditions: readonly Expression[]): string[][] {
  return equalPairsIn(conditions).map((pair) => pair.map((one) => print(one)));
}

function readsOnly(sources: readonly string[], expression: Expression): boolean {
  const columns = findAll('column', [expression], ({ kind }) => kind !== 'call' && kind !== 'lambda');
  return columns.every(({ source }) => sources.includes(source));
}

/** Whatever equals an owner is one too. */
function withEquals(rows: Rows): Rows {
  const owners = new Set(rows.owners);
  for (const owner of owners) {
    for (const pair of rows.equal) if (pair.includes(owner)) for (const one of pair) owners.add(one);
  }
  return { ...rows, owners: [...owners] };
}
