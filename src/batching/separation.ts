import { descendants, type TreeNode, under } from '../sql/query-tree.ts';
import {
  callsOf,
  columnNamesOf,
  columnSignature,
  conjunctsOf,
  equalitiesOf,
  isAggregating,
  isQuery,
  sidesOf,
  signatureOf,
} from './expressions.ts';
import type { Refusal, refusalsFor } from './refusals.ts';

const READS_NEIGHBOURS = /^(rowNumberIn|running|neighbor$|block(Number|Size|SerializedSize)$)/;
const MIXING_SETTING = /\w+_overflow_mode|use_with_fill_by_sorting_prefix/;

/** What is known of the rows at one step of a query. Expressions are given by their signatures. */
interface Rows {
  /** The expressions that hold the value whose row this is. None while the rows do not depend on the batch. */
  readonly owners: readonly string[];
  /** Pairs of expressions that are equal in every row. */
  readonly equal: readonly (readonly string[])[];
  /** An outer join has kept rows of values outside the batch, which a filter must still remove. */
  readonly hasStrays?: boolean;
}

const INDEPENDENT: Rows = { owners: [], equal: [] };

export class Refused extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message);
  }
}

/**
 * Proves, step by step in the order that ClickHouse runs them, that a query keeps the values of a batch apart.
 * A filter `x IN {batch}` makes `x` the owner of each row. Every later step must then treat each owner's rows by
 * themselves. Whatever it cannot prove, it refuses by throwing `Refused`.
 */
export class Separation {
  /** The uses of the parameter that were found in a filter. */
  readonly filters = new Set<TreeNode>();

  constructor(
    private readonly isBatch: (node: TreeNode) => boolean,
    private readonly refusals: ReturnType<typeof refusalsFor>,
    private readonly interpolates: boolean,
  ) {}

  /** The positions of the columns that hold each row's owner. None if the query does not depend on the batch. */
  ownersOf(query: TreeNode): number[] {
    if (query.label === 'UNION') {
      const parts = under(query, 'QUERIES').map((part) => this.ownersOf(part));
      const common = parts.reduce((left, right) => left.filter((position) => right.includes(position)));
      refuseIf(common.length === 0 && parts.flat().length > 0, this.refusals.union);
      return common;
    }
    // Also before the filter, which ClickHouse may move below them.
    for (const { function_name: name = '' } of callsOf(query).map((call) => call.attributes)) {
      refuseIf(READS_NEIGHBOURS.test(name), this.refusals.neighbours(name));
    }
    let rows = this.#source(under(query, 'JOIN TREE')[0] as TreeNode);
    const early = under(query, 'PREWHERE');
    const isFinal = descendants(query, isQuery).some(
      ({ label, attributes }) => attributes.final === '1' || /^SETTINGS .*\bfinal=/.test(label),
    );
    refuseIf(isFinal && early.some((node) => descendants(node).some(this.isBatch)), this.refusals.prewhere);
    rows = this.#filtered(rows, [...early, ...under(query, 'WHERE')]);
    refuseIf(rows.hasStrays, this.refusals.join);
    rows = this.#filtered(this.#grouped(rows, query), under(query, 'HAVING'));
    if (rows.owners.length === 0) return [];

    const isOwner = (node: TreeNode): boolean => rows.owners.includes(signatureOf(node));
    this.#checkCalls(query, isOwner);
    this.#checkLimits(query, isOwner);
    const positions = under(query, 'PROJECTION').flatMap((node, position) => (isOwner(node) ? position : []));
    refuseIf(positions.length === 0, this.refusals.notReturned);
    return positions;
  }

  #source(node: TreeNode): Rows {
    if (isQuery(node)) {
      const names = columnNamesOf(node);
      return { owners: this.ownersOf(node).map((at) => columnSignature(node, names[at] ?? '')), equal: [] };
    }
    const sides = sidesOf(node).map((side) => this.#source(side));
    return sides.length > 0 ? sides.reduce((left, right) => this.#joined(node, left, right)) : INDEPENDENT;
  }

  #joined(join: TreeNode, left: Rows, right: Rows): Rows {
    const { kind = 'INNER', strictness = 'ALL' } = join.attributes;
    const on = equalitiesOf(under(join, 'JOIN EXPRESSION'));
    const [kept, other] = kind === 'RIGHT' ? [right, left] : [left, right];
    const isInner = ['INNER', 'CROSS', 'COMMA'].includes(kind);
    const isDependent = kept.owners.length + other.owners.length > 0;
    if (!isInner && kind !== 'LEFT' && kind !== 'RIGHT') {
      refuseIf(isDependent, this.refusals.join);
      return INDEPENDENT;
    }
    // It gives one row for each key, whoever's it is, and ClickHouse moves a later filter before it.
    refuseIf(isInner && strictness === 'ANY', this.refusals.anyJoin);
    const equal = isInner ? [...kept.equal, ...other.equal, ...on] : kept.equal;
    const partnersOf = ({ owners }: Rows): string[] =>
      on.flatMap((pair) =>
        pair.some((one) => owners.includes(one)) ? pair.filter((one) => !owners.includes(one)) : [],
      );

    if (other.owners.length === 0) return withEquals({ ...kept, equal });
    const partners = partnersOf(other);
    if (kept.owners.length > 0) {
      refuseIf(!partners.some((one) => kept.owners.includes(one)), this.refusals.join);
      return withEquals({ ...kept, equal });
    }
    if (isInner && strictness === 'ALL') return withEquals({ ...other, equal });
    refuseIf(partners.length === 0, this.refusals.join);
    return withEquals({ owners: partners.slice(0, 1), equal, hasStrays: !isInner || other.hasStrays });
  }

  #filtered(before: Rows, conditions: readonly TreeNode[]): Rows {
    let rows = withEquals({ ...before, equal: [...before.equal, ...equalitiesOf(conditions)] });
    for (const condition of conditions.flatMap(conjunctsOf)) {
      const name = condition.attributes.function_name ?? '';
      const args = under(condition, 'ARGUMENTS');
      const [column, set] = name === 'has' ? args.toReversed() : args;
      if (!/^(in|globalIn|has)$/.test(name) || !column || !set || !this.isBatch(set)) continue;
      this.filters.add(set);
      const owner = signatureOf(column);
      refuseIf(rows.owners.length > 0 && !rows.owners.includes(owner), this.refusals.otherColumn);
      rows = withEquals({ owners: [owner, ...rows.owners], equal: rows.equal });
    }
    return rows;
  }

  #grouped(rows: Rows, query: TreeNode): Rows {
    if (!isAggregating(query)) return rows;
    if (rows.owners.length === 0) return INDEPENDENT;
    const { group_by_type, is_group_by_with_totals } = query.attributes;
    refuseIf(group_by_type ?? is_group_by_with_totals, this.refusals.totals);
    const owners = under(query, 'GROUP BY')
      .map(signatureOf)
      .filter((key) => rows.owners.includes(key));
    refuseIf(owners.length === 0, this.refusals.ungrouped);
    return { owners, equal: [] };
  }

  #checkCalls(query: TreeNode, isOwner: (node: TreeNode) => boolean): void {
    for (const call of callsOf(query)) {
      const [window] = under(call, 'WINDOW');
      refuseIf(window && !under(window, 'PARTITION BY').some(isOwner), this.refusals.window);
    }
  }

  #checkLimits(query: TreeNode, isOwner: (node: TreeNode) => boolean): void {
    const sorts = under(query, 'ORDER BY');
    const fill = sorts.findIndex(({ attributes }) => attributes.with_fill === '1');
    const prefix = sorts.slice(0, fill).flatMap((sort) => sort.children[0]?.children ?? []);
    refuseIf(fill >= 0 && !prefix.some(isOwner), this.refusals.fill);
    const fillsFrom = sorts.some((sort) => under(sort, 'FILL FROM').length > 0);
    // A bare INTERPOLATE takes every column, and the tree does not show it.
    refuseIf(fillsFrom && this.interpolates, this.refusals.interpolate);

    const limitBy = under(query, 'LIMIT BY');
    refuseIf(limitBy.length > 0 && !limitBy.some(isOwner), this.refusals.limitBy);
    const [limit] = under(query, 'LIMIT');
    const count = limit?.children.length === 0 && limit.attributes.constant_value?.replace(/^\w+_/, '');
    refuseIf(limit ?? under(query, 'OFFSET')[0], this.refusals.limit(count || '…'));

    for (const { label, attributes } of descendants(query, isQuery)) {
      refuseIf(Number(attributes.sample_size) > 1, this.refusals.sample);
      const setting = label.startsWith('SETTINGS ') ? MIXING_SETTING.exec(label)?.[0] : undefined;
      if (setting) throw new Refused(this.refusals.setting(setting));
    }
  }
}

function refuseIf(condition: unknown, refusal: Refusal): void {
  if (condition) throw new Refused(refusal);
}

/** Whatever equals an owner is one too. */
function withEquals(rows: Rows): Rows {
  const owners = new Set(rows.owners);
  for (const owner of owners) {
    for (const pair of rows.equal) if (pair.includes(owner)) for (const one of pair) owners.add(one);
  }
  return { ...rows, owners: [...owners] };
}
