import { parameterOf, tokenize } from '../sql/tokens.ts';
import { type Refusal, Refused, refusalsFor, refuseIf } from './batching-refusals.ts';
import { clockNamed } from './clock.ts';
import { type FunctionFacts, READS_NEIGHBOURS, readFunctions } from './functions.ts';
import type { Lineage } from './lineage.ts';
import { Separation } from './separation.ts';
import { isHarmless } from './settings.ts';
import type { Call, Source, Tree } from './tree.ts';
import { callsOf, columnNamesOf, findAll, inputsOf } from './walk.ts';

/** Engines, and table functions of the same names, whose rows are data that a filter only picks from. */
const STORES =
  /^(\w*MergeTree|(Tiny|Stripe)?Log|Memory|Join|Set|Null|Dictionary|EmbeddedRocksDB|KeeperMap|File|S3|GCS|HDFS|AzureBlobStorage|Iceberg\w*|DeltaLake\w*|Hudi|MySQL|(Materialized)?PostgreSQL|SQLite|MongoDB|Redis)$/i;
/** Engines that pass a query on to the tables behind them. */
const FORWARDERS = /^(Merge|Distributed|Buffer|Alias|MaterializedView)$/;

/** These are not deterministic, but what they give for a row has nothing to do with other rows. */
const VARIES_BY_ITSELF =
  /^(dict|joinGet|region|rand|generateUUID|arrayJoin$|array(Partial\w+|Shuffle|RandomSample)$|exists$|grouping$)/;

/**
 * Why a value of the array `parameter` might get other rows in a batch than alone, or undefined if it is proved that
 * none can. Rows are handed out by `column`. Only what is known to be harmless passes.
 */
export async function whyUnbatchable(
  lineage: Lineage,
  tree: Tree,
  parameter: string,
  column: string,
): Promise<Refusal | undefined> {
  const refusals = refusalsFor(column, parameter);
  const functions = await lineage.once('functions', readFunctions);
  const settings = findAll('statement', [tree]).flatMap((statement) => statement.settings);
  const tokens = tokenize(tree.statement.sql);

  /** ClickHouse moves the filter towards the tables, so this holds for the steps before it too, and inside views. */
  function checkSource(source: Source): void {
    refuseIf((source.sample ?? 0) > 1, refusals.sample);
    if (source.kind === 'opaque') refuseIf(!STORES.test(source.name), refusals.source(`${source.name}()`));
    if (source.kind === 'table') {
      const engine = source.definition?.engine ?? '';
      refuseIf(!STORES.test(engine) && !FORWARDERS.test(engine), refusals.source(source.name));
    }
    if (source.kind === 'join') {
      const { type, strictness } = source;
      refuseIf(
        !/^(INNER|LEFT|RIGHT|FULL|CROSS|COMMA) (ALL|ANY|SEMI|ANTI|ASOF)$/.test(`${type} ${strictness}`),
        refusals.join,
      );
      // It gives one row for each key, whoever's that is.
      refuseIf(type === 'INNER' && strictness === 'ANY', refusals.anyJoin);
    }
    for (const call of source.kind === 'query' ? callsOf(source) : []) {
      refuseIf(!readsOwnRow(call, functions), refusals.neighbours(call.name));
    }
    inputsOf(source).forEach(checkSource);
  }

  try {
    for (const { within, reason } of findAll('unknown', [tree]))
      throw new Refused(refusals.unknown(`in ${within}, ${reason}`));
    for (const { name } of settings) refuseIf(!isHarmless(name), refusals.setting(name));
    checkSource(tree.root);

    const separation = new Separation(parameter, refusals, {
      isFinal: [...lineage.settings, ...settings].some(
        ({ name, value }) => name === 'final' && value !== '0',
      ),
      // A bare INTERPOLATE takes every column, and the tree does not show it.
      interpolates: tokens.some(({ text }) => text.toUpperCase() === 'INTERPOLATE'),
    });
    const owners = separation.ownersOf(tree.root);
    const uses = findAll('parameter', [tree]);
    for (const { start: offset } of tokens.filter(
      (token) => token.kind === 'parameter' && parameterOf(token).name === parameter,
    )) {
      // An alias gives one place in the text several uses. With none, the place is one that the tree does not show.
      const own = uses.filter((use) => use.offset === offset);
      refuseIf(own.length === 0 || own.some((use) => !separation.filters.has(use)), {
        ...refusals.misplaced,
        offset,
      });
    }
    refuseIf(!owners.includes(columnNamesOf(tree.root).indexOf(column)), refusals.notReturned);
    return undefined;
  } catch (error) {
    if (error instanceof Refused) return error.refusal;
    throw error;
  }
}

/** Aggregates and windows read other rows openly, and `Separation` sees to it that those are one value's. */
function readsOwnRow({ name, role, value }: Call, functions: ReadonlyMap<string, FunctionFacts>): boolean {
  if (role !== 'ordinary' || value !== undefined) return true;
  if (READS_NEIGHBOURS.test(name)) return false;
  const facts = functions.get(name.toLowerCase());
  return (
    VARIES_BY_ITSELF.test(name) ||
    clockNamed(name) !== undefined ||
    (facts?.isDeterministic ?? facts?.isBuiltIn ?? false)
  );
}
