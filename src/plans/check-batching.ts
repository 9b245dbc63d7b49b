import { whyUnbatchable } from '../analysis/batching.ts';
import type { SqlDefinition } from '../catalog/definitions.ts';
import { findPhrase, linesBefore, parameterOf, tokenize } from '../sql/tokens.ts';
import { placeInSql } from './parameters.ts';
import type { Planned, Planning } from './plan-query.ts';

/**
 * Reports SQL in which a value of the array `parameter` might get other rows in a batch than alone.
 * It is for `batchBy` views and for lookups.
 */
export async function checkBatching(
  { lineage, report }: Planning,
  { plan, trees }: Planned<SqlDefinition>,
  parameter: string,
): Promise<void> {
  const { sql, definition, keyColumns } = plan;
  for (const tree of trees) {
    const refusal = await whyUnbatchable(lineage, tree, parameter, keyColumns[0] as string);
    if (!refusal) continue;
    const { message, mend, phrase, offset } = refusal;
    const tokens = tokenize(sql);
    const culprit =
      (phrase && tokens[findPhrase(tokens, phrase).at(-1) ?? -1]) ||
      tokens.find((token) => token.kind === 'parameter' && parameterOf(token).name === parameter);
    const place = placeInSql(definition, linesBefore(sql, offset ?? culprit?.start ?? 0));
    return report({ place, message: `${definition.name}: ${message}`, mend });
  }
}
