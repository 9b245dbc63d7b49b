import { OVERRULED_SETTINGS } from '../clickhouse/profile.ts';
import { unquote } from '../sql/quote.ts';
import { clauseFrom, findPhrase, nameOf, splitAt, type Token, textOf, tokenize } from '../sql/tokens.ts';

export interface Setting {
  readonly name: string;
  /** Without quotes, and with `true` and `false` as 1 and 0. */
  readonly value: string;
  /** Where it is written in the SQL. */
  readonly offset: number;
}

/** They decide how fast a query runs, or whether it fails, or they treat each row by itself. */
const HARMLESS =
  /^(max_(threads|final_threads|block_size|memory_usage|execution_time|(rows|bytes)_(to|in|before)_\w+|result_(rows|bytes))|optimize_(read_in_order|aggregation_in_order|move_to_prewhere|use_projections|skip_unused_shards)|use_(skip_indexes|uncompressed_cache|query_condition_cache)|force_(primary_key|index_by_date)|join_(algorithm|use_nulls)|(allow_experimental|enable)_(analyzer|materialized_cte|correlated_subqueries)|select_sequential_consistency|prefer_(column_name_to_alias|localhost_replica)|do_not_merge_across_partitions_select_final|final|session_timezone|load_balancing|log_comment|priority|workload)$/;

const AFTER_SETTINGS = ['UNION', 'INTERSECT', 'EXCEPT'];

/** Whether a setting is known to leave alone what the proofs rest on. */
export function isHarmless(name: string): boolean {
  return HARMLESS.test(name) || name in OVERRULED_SETTINGS;
}

/** The tokens of each `name = value`. The query tree will not do: it drops some settings, and rewrites others. */
export function settingClausesIn(sql: string): Token[][] {
  const tokens = tokenize(sql);
  // The word may also be the name of a column or a table.
  const isClause = (at: number): boolean =>
    tokens[at + 2]?.text === '=' || !/^(SELECT|FROM|JOIN|BY|AS|[,.(])$/i.test(tokens[at - 1]?.text ?? ',');
  return findPhrase(tokens, 'SETTINGS')
    .filter(isClause)
    .flatMap((at) => splitAt(clauseFrom(tokens, at, AFTER_SETTINGS).slice(1), ','))
    .filter(([name, sign]) => nameOf(name) !== undefined && (sign?.text ?? '=') === '=');
}

export function settingsIn(sql: string): Setting[] {
  return settingClausesIn(sql).map(([name, , ...tokens]) => {
    const text = tokens[0]?.kind === 'string' ? unquote(tokens[0].text) : textOf(sql, tokens) || '1';
    const value = text.replace(/^true$/i, '1').replace(/^false$/i, '0');
    return { name: nameOf(name) as string, value, offset: name?.start ?? 0 };
  });
}
