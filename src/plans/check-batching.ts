import { whyUnbatchable } from '../analysis/batching.ts';
import type { SqlDefinition } from '../catalog/definitions.ts';
import { placeOfLine } from '../catalog/written.ts';
import { findPhrase, linesBefore, parameterOf, tokenize } from '../sql/tokens.ts';
import type { Planned } from './plan-query.ts';
import type { Planning } from './planning.ts';

/**
 * Reports SQL in which a value of the array `parameter` might get other rows in a batch than alone.
 * It is for `batchBy` views and for lookups.
 */
export async function checkBatching(
  { lineage, report }: Planning,
  { plan, tree }: Planned<SqlDefinition>,
  parameter: string,
): Promise<void> {
  const { sql, definition, keyColumns } = plan;
  const refusal = await whyUnbatchable(lineage, tree, parameter, keyColumns[0] as string);
  if (!refusal) return;
  const { message, mend, phrase, offset } = refusal;
  const tokens = tokenize(sql);
  const culprit =
    (phrase && tokens[findPhrase(tokens, phrase).at(-1) ?? -1]) ||
    tokens.find((token) => token.kind === 'parameter' && parameterOf(token).name === parameter);
  const place = placeOfLine(definition, linesBefore(sql, offset ?? culprit?.start ?? 0));
  report({ place, message: `${definition.name}: ${message}`, mend });
}
