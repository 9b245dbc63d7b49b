import { getNullableType, isListType } from 'graphql';
import type { Source, Tree } from '../analysis/tree.ts';
import { inputsOf, isAggregating } from '../analysis/walk.ts';
import type { Report } from '../catalog/problems.ts';
import { placeAt } from '../catalog/written.ts';
import { type Kind, parseType } from '../clickhouse/values/types.ts';
import type { FeedPlan } from './plan.ts';

/** What sorts and compares alike, and survives the trip through a cursor. A float may be NaN, which does neither. */
const ORDERED: readonly Kind[] = [
  'integer',
  'decimal',
  'string',
  'enum',
  'date',
  'time',
  'boolean',
  'uuid',
  'ipv4',
  'ipv6',
];

/** Reports what would make a feed skip or repeat rows. */
export function checkFeed(plan: FeedPlan, { root }: Tree, report: Report): void {
  const { name, field, place } = plan.definition;
  const sqlPlace = placeAt(plan.definition, 0);
  const refuse = (message: string, mend: string, at = place): void =>
    report({ place: at, message: `${name}: ${message}`, mend });

  if (!isListType(getNullableType(field.type))) {
    refuse(
      'A feed gives batches of rows, so its type must be a list.',
      `Write [${getNullableType(field.type)}!]!.`,
    );
  }
  const types = plan.keyColumns.map((key) =>
    parseType(plan.columns.find((one) => one.name === key)?.type ?? ''),
  );
  if (types[0]?.kind !== 'time') {
    refuse(
      'The first cursor column must be a DateTime or DateTime64.',
      'Start with the time of the insert, as in cursor: ["ts", "id"].',
    );
  }
  types.forEach(({ kind, nullable, text }, index) => {
    if (ORDERED.includes(kind) && !nullable) return;
    refuse(
      `The cursor column "${plan.keyColumns[index]}" is ${text}, which cannot order every row.`,
      nullable ? 'Give it a value in every row, with ifNull().' : 'Use a whole number, a string or a UUID.',
    );
  });

  const sources = rowSourcesOf(root);
  const unknown = sources.find((source) => source.kind === 'unknown');
  if (unknown) {
    refuse(
      `Part of the SQL cannot be checked, so the feed might skip rows: in ${unknown.within}, ${unknown.reason}.`,
      'Write that part in another way.',
      sqlPlace,
    );
  }
  const queries = sources.filter((source) => source.kind === 'query');
  if (queries.some(isAggregating)) {
    refuse(
      'A feed cannot aggregate: it delivers a row once, and an aggregate goes on changing.',
      'Use @live(key: […]), whose Updates field sends the rows that changed.',
      sqlPlace,
    );
  }
  if (queries.some(({ limit }) => limit.count ?? limit.offset)) {
    refuse(
      'A LIMIT or OFFSET would make the feed skip rows.',
      'Remove it: subscribers ask for the newest rows with "last".',
      sqlPlace,
    );
  }
}

/** What the feed's rows pass through. What is joined to them, or filters them, may do as it likes. */
function rowSourcesOf(source: Source): Source[] {
  const inputs =
    source.kind === 'join' ? [source.type === 'RIGHT' ? source.right : source.left] : inputsOf(source);
  return [source, ...inputs.flatMap(rowSourcesOf)];
}
