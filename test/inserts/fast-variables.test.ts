import fc from 'fast-check';
import { createSchema, createYoga, type Plugin } from 'graphql-yoga';
import { expect, it } from 'vitest';
import { useFastVariables } from '../../src/inserts/fast-variables.ts';

const schema = createSchema({
  typeDefs: `
    enum Way { CARD CASH }
    input Choice @oneOf { a: Int  b: Int }
    input Row { id: Int!  way: Way = CASH  code: ID  tags: [String!]  child: Row  choice: Choice }
    type Query { unused: Int }
    type Mutation { add(rows: [Row!]!, key: String = "unset", limit: Int): String }`,
  resolvers: { Mutation: { add: (_, args) => JSON.stringify(args) } },
});
const query =
  'mutation ($rows: [Row!]!, $key: String, $limit: Int = 3) { add(rows: $rows, key: $key, limit: $limit) }';

function serve(plugins: Plugin[]) {
  const yoga = createYoga({ schema, plugins, logging: false });
  return async (variables: object) => {
    const headers = { 'content-type': 'application/json' };
    return (
      await yoga.fetch('/graphql', { method: 'POST', headers, body: JSON.stringify({ query, variables }) })
    ).json();
  };
}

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
  const counter: Plugin = {
    onExecute: ({ executeFn, setExecuteFn }) =>
      setExecuteFn((args) => {
        if (args.schema !== schema) fastRuns++;
        return executeFn(args);
      }),
  };
  const [usual, fast] = [serve([]), serve([counter, useFastVariables()])];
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
  await fc.assert(
    fc.asyncProperty(variables, async (given) => void expect(await fast(given)).toEqual(await usual(given))),
    {
      seed: 1,
      numRuns: 400,
      examples: [[{ limit: 1 } as never], ...odd.map((one): [never] => [{ rows: [one], limit: 1 } as never])],
    },
  );
  expect(fastRuns).toBeGreaterThan(100);
});
