import * as fc from 'fast-check';
import { buildSchema, getOperationAST, getVariableValues, parse } from 'graphql';
import { expect, it } from 'vitest';
import { coerceVariables } from '../../src/inserts/fast-variables.ts';

const schema = buildSchema(`
    enum Way { CARD CASH }
    input Choice @oneOf { a: Int  b: Int }
    input Row { id: Int!  way: Way = CASH  code: ID  tags: [String!]  child: Row  choice: Choice }
    type Query { unused: Int }
    type Mutation { add(rows: [Row!]!, key: String = "unset", limit: Int): String }`);
const operation = getOperationAST(
  parse(
    'mutation ($rows: [Row!]!, $key: String, $limit: Int = 3) { add(rows: $rows, key: $key, limit: $limit) }',
  ),
);

/** Without what graphql-js has merely cached. */
const plain = (value: unknown) =>
  JSON.stringify(value, (name, member) => (name.startsWith('_') ? undefined : member));
const mostly = (arbitrary: fc.Arbitrary<unknown>) =>
  fc.oneof(
    { arbitrary, weight: 25 },
    { arbitrary: fc.constantFrom(null, 1.5, 2 ** 31, 'x', [], [null], {}, true), weight: 1 },
  );
const row = (depth: number): fc.Arbitrary<unknown> =>
  mostly(
    fc.record(
      {
        id: mostly(fc.integer()),
        way: mostly(fc.constantFrom('CARD', 'CASH', null)),
        code: mostly(fc.nat()),
        tags: mostly(fc.array(mostly(fc.string()), { maxLength: 2 })),
        ...(depth > 0 && { child: row(depth - 1) }),
      },
      { requiredKeys: ['id'] },
    ),
  );

it("promise 9: a mutation's variables come out as graphql-js would have them, errors too", async () => {
  let fastRuns = 0;
  function compare(given: Record<string, unknown>): void {
    const fast = coerceVariables(schema, operation, given);
    const usual = getVariableValues(schema, operation.variableDefinitions, given, { maxErrors: 10 });
    expect(plain(fast)).toBe(plain(usual));
    // That of graphql-js has no prototype.
    if (fast.variableValues && Object.getPrototypeOf(fast.variableValues.coerced)) fastRuns++;
  }
  const variables = fc.record(
    {
      rows: mostly(fc.array(row(1), { maxLength: 3 })),
      key: mostly(fc.string()),
      limit: mostly(fc.integer()),
    },
    { requiredKeys: ['rows'] },
  );
  const odd = [
    { id: 1, extra: 1 },
    { id: 1, choice: { a: 1, b: 2 } },
    { id: 1, choice: { a: 1 } },
    { way: 'CARD' },
  ];
  await fc.assert(fc.property(variables, compare), {
    seed: 1,
    numRuns: 400,
    examples: [[{ limit: 1 } as never], ...odd.map((one): [never] => [{ rows: [one], limit: 1 } as never])],
  });
  expect(fastRuns).toBeGreaterThan(100);
});
