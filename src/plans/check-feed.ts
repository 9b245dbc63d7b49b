import { getNullableType, isListType } from 'graphql';
import { isAggregating, sidesOf } from '../batching/expressions.ts';
import { readViewTrees } from '../batching/views.ts';
import type { Report } from '../catalog/problems.ts';
import type { Database } from '../clickhouse/database.ts';
import { type Kind, parseType } from '../clickhouse/values/types.ts';
import { readQueryTree, type TreeNode, under } from '../sql/query-tree.ts';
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
export async function checkFeed(database: Database, plan: FeedPlan, report: Report): Promise<void> {
  const { name, field, place, sqlPlace } = plan.definition;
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

  const tree = await readQueryTree(database, { sql: plan.sql, params: plan.sampleParams });
  const queries = rowQueriesOf(tree, await readViewTrees(database, tree));
  if (queries.some(isAggregating)) {
    refuse(
      'A feed cannot aggregate: it delivers a row once, and an aggregate goes on changing.',
      'Use @live(key: […]), whose Updates field sends the rows that changed.',
      sqlPlace,
    );
  }
  if (queries.some((query) => under(query, 'LIMIT')[0] ?? under(query, 'OFFSET')[0])) {
    refuse(
      'A LIMIT or OFFSET would make the feed skip rows.',
      'Remove it: subscribers ask for the newest rows with "last".',
      sqlPlace,
    );
  }
}

/** The queries that the feed's rows pass through. What is joined to them, or filters them, may do as it likes. */
function rowQueriesOf(node: TreeNode, views: ReadonlyMap<TreeNode, TreeNode>): TreeNode[] {
  const within = (inner: TreeNode): TreeNode[] => rowQueriesOf(inner, views);
  if (node.label === 'UNION') return under(node, 'QUERIES').flatMap(within);
  if (node.label === 'QUERY') return [node, ...under(node, 'JOIN TREE').flatMap(within)];
  const inner = views.get(node) ?? sidesOf(node).at(node.attributes.kind === 'RIGHT' ? -1 : 0);
  return inner ? within(inner) : [];
}
