import { fragmentNameOf } from '../../catalog/fragments.ts';
import type { Database } from '../../clickhouse/database.ts';
import { isFault } from '../../clickhouse/failures.ts';
import { Mismatch } from '../../clickhouse/values/mismatch.ts';
import { type ClickHouseType, type Element, parseType } from '../../clickhouse/values/types.ts';
import { OperatorError } from '../../errors.ts';
import { matchName } from '../../plans/match-name.ts';
import { declarationOf, type Parameter, parametersIn } from '../../plans/parameters.ts';
import type { QueryPlan } from '../../plans/plan.ts';
import { checkReadable } from '../../plans/plan-output.ts';
import { describeWithSamples, sampleOf } from '../../plans/samples.ts';
import { naturalTypeOf } from '../../plans/scalars.ts';
import { selectOf } from '../../plans/select-of.ts';
import { gistOf } from '../../plans/sql-problem.ts';
import { findPhrase, nameOf, parameterOf, spells, tokenize } from '../../sql/tokens.ts';
import {
  aliasExpressions,
  camelCase,
  capitalise,
  fieldNameOf,
  isGraphQLName,
  namer,
  renameColumns,
} from './name-columns.ts';

/** A view and its row type for one SELECT, as SDL that passes `check`. It is named after its table by default. */
export async function scaffold(database: Database, written: string, name?: string): Promise<string> {
  try {
    const sql = selectOf(written).trim();
    return await printView(database, sql, name ?? (camelCase(tableOf(sql) ?? '') || 'view'));
  } catch (error) {
    if (isFault(error, 'statement', 'view'))
      throw new OperatorError(`ClickHouse refuses the SQL: ${gistOf(error)}`);
    if (error instanceof Mismatch) throw new OperatorError(`Cannot scaffold: ${error.message} ${error.mend}`);
    throw error;
  }
}

function tableOf(sql: string): string | undefined {
  const tokens = tokenize(sql);
  const [from] = findPhrase(tokens, 'FROM', 0);
  return from === undefined ? undefined : nameOf(tokens[from + (spells(tokens, from + 2, '.') ? 3 : 1)]);
}

async function printView(database: Database, selected: string, name: string): Promise<string> {
  if (!isGraphQLName(name)) throw new Mismatch(`"${name}" is no GraphQL name.`, 'Use letters, digits and _.');
  const special = tokenize(selected).find(
    (token) => token.kind === 'parameter' && (fragmentNameOf(token) || parameterOf(token).name.includes('.')),
  );
  if (special)
    throw new Mismatch(`${special.text} needs a schema.`, 'Put a plain parameter or its SQL there for now.');
  const parameters = [...new Map(parametersIn(selected).map((one) => [one.name, one])).values()];
  const args = parameters.map(printArgument).join(', ');
  const describe = async (sql: string): Promise<QueryPlan['columns']> => {
    const { columns } = await describeWithSamples(database, sql, (text) =>
      Object.fromEntries(parameters.map(({ name, type }) => [name, sampleOf(name, type, text)])),
    );
    return columns;
  };

  // The user's own text goes first, so that an error quotes what they wrote.
  const asWritten = { sql: selected, columns: await describe(selected) };
  const aliased = aliasExpressions(selected);
  // Where ClickHouse takes no alias, an outer query gives the names instead.
  const { sql: inner, columns: found } = await describe(aliased).then(
    (columns) => ({ sql: aliased, columns }),
    (error) => (isFault(error, 'statement') ? asWritten : Promise.reject(error)),
  );
  for (const { name, type } of found) {
    matchName(name, found);
    checkReadable(parseType(type));
  }
  const sql = renameColumns(
    inner,
    found.map(({ name }) => name),
  );
  const columns = (await describe(sql)).map(({ name, type }) => ({ name, type: parseType(type) }));

  const { rowType, types } = printTypes(`${capitalise(name)}Row`, columns);
  const block = sql.replaceAll('"""', '\\"""').replaceAll('\n', '\n    ');
  const field = `${name}${args && `(${args})`}: [${rowType}!]! @live(sql: """\n    ${block}\n  """)`;
  return [...types, `type Subscription {\n  ${field}\n}`].join('\n\n');
}

function printArgument({ name, type }: Parameter): string {
  if (type.kind === 'identifier') {
    throw new Mismatch(
      `{${name}:Identifier} has no values yet.`,
      'Put one name there now, and the enum later.',
    );
  }
  return declarationOf(name, type);
}

/** The row's type, then one for each named tuple within it. */
function printTypes(wish: string, columns: readonly Element[]): { rowType: string; types: string[] } {
  const types: string[] = [];
  const fresh = namer();

  function objectType(wish: string, elements: readonly Element[]): string | undefined {
    const names = elements.map(({ name }) => name ?? '');
    const fields = names.flatMap((name) => fieldNameOf(name, names) ?? []);
    if (fields.length === 0 || fields.length < elements.length) return undefined;
    const name = fresh(wish);
    const lines = fields.map(
      (field, at) => `  ${field}: ${fieldType(name + capitalise(field), (elements[at] as Element).type)}`,
    );
    types.unshift(`type ${name} {\n${lines.join('\n')}\n}`);
    return name;
  }

  function fieldType(wish: string, type: ClickHouseType): string {
    if (type.kind === 'array') return `[${fieldType(wish, type.element)}]!`;
    const named = (type.kind === 'tuple' && objectType(wish, type.elements)) || naturalTypeOf(type);
    // NaN and infinity are served as null.
    return type.nullable || type.kind === 'float' ? named : `${named}!`;
  }

  return { rowType: objectType(wish, columns) as string, types };
}
