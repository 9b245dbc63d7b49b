import { dirname, isAbsolute, join } from 'node:path';
import {
  type GraphQLField,
  type GraphQLObjectType,
  type GraphQLSchema,
  getNamedType,
  getNullableType,
  isAbstractType,
  isInterfaceType,
  isListType,
  isObjectType,
} from 'graphql';
import { messageOf } from '../errors.ts';
import { DURATION_HINT, parseDurationMs } from '../units.ts';
import type {
  Declarations,
  Definition,
  FeedDefinition,
  InsertDefinition,
  LookupDefinition,
  SqlDefinition,
  ViewDefinition,
} from './definitions.ts';
import { directiveOn, reachesDirective } from './directives.ts';
import { nearMiss, type Place, placeOf, type Report } from './problems.ts';
import { readText } from './read-documents.ts';

type Field = GraphQLField<unknown, unknown>;
type Complain = (message: string, mend?: string) => void;
type SqlArguments = { readonly sql?: string | null; readonly file?: string | null };

const FIELD_DIRECTIVES = ['live', 'feed', 'lookup', 'insert'] as const;

/** A block string's value starts after its leading blank lines. */
function inlineSqlPlace({ astNode }: Field): Place {
  const value = astNode?.directives
    ?.flatMap((directive) => directive.arguments ?? [])
    .find(({ name }) => name.value === 'sql')?.value;
  const { file, line } = placeOf(value);
  const lead = value?.loc?.source.body.slice(value.loc.start, value.loc.end).match(/^"+\s*/)?.[0] ?? '';
  return { file, line: line + lead.split('\n').length - 1 };
}

function readSql(base: Definition, { sql, file }: SqlArguments, complain: Complain): SqlDefinition {
  if ((sql == null) === (file == null)) complain('needs either "sql" or "file", and not both.');
  if (file == null) return { ...base, sql: sql ?? '', sqlPlace: inlineSqlPlace(base.field) };
  const path = isAbsolute(file) ? file : join(dirname(base.place.file), file.replaceAll('\\', '/'));
  const sqlPlace = { file: path, line: 1 };
  try {
    return { ...base, sql: readText(path), sqlPlace };
  } catch (error) {
    complain(`cannot read its SQL: ${messageOf(error)}`, 'The path is relative to the schema file.');
    return { ...base, sql: '', sqlPlace };
  }
}

function readDurationMs(argument: string, text: string, complain: Complain): number {
  const durationMs = parseDurationMs(text);
  if (durationMs === undefined) complain(`has "${text}" for "${argument}".`, `Give ${DURATION_HINT}.`);
  return durationMs ?? Number.NaN;
}

/** The type of a row, if the field is a list of objects. */
export function rowTypeOf(field: Field): GraphQLObjectType | undefined {
  const type = getNullableType(field.type);
  const item = isListType(type) ? getNullableType(type.ofType) : undefined;
  return isObjectType(item) ? item : undefined;
}

function checkKey(field: Field, key: readonly string[], complain: Complain): void {
  const row = rowTypeOf(field);
  if (!row || key.length === 0) {
    complain(
      'has a "key" that cannot identify a row.',
      'A key names one or more fields of a list of objects.',
    );
    return;
  }
  const fields = row.getFields();
  for (const name of key) {
    const keyField = fields[name];
    if (!keyField) {
      complain(
        `has "${name}" in its key, but ${row.name} has no such field.`,
        nearMiss(name, Object.keys(fields)),
      );
    } else if (directiveOn(keyField, 'lookup')) {
      complain(`has the lookup "${name}" in its key.`, 'Use the field that it is looked up from.');
    }
  }
}

/** Reads what each of our field directives says, and reports those that are misplaced or malformed. */
export function readDefinitions(declared: GraphQLSchema, report: Report): Declarations {
  const views: ViewDefinition[] = [];
  const feeds: FeedDefinition[] = [];
  const lookups: LookupDefinition[] = [];
  const inserts: InsertDefinition[] = [];
  const roots: unknown[] = [
    declared.getQueryType(),
    declared.getMutationType(),
    declared.getSubscriptionType(),
  ];

  for (const parent of Object.values(declared.getTypeMap())) {
    if (!isObjectType(parent) && !isInterfaceType(parent)) continue;
    for (const field of Object.values<Field>(parent.getFields())) {
      const base = { name: field.name, field, place: placeOf(field.astNode) };
      const complain: Complain = (message, mend) =>
        report({ place: base.place, message: `${parent.name}.${field.name} ${message}`, mend });
      const used = FIELD_DIRECTIVES.filter((name) => directiveOn(field, name));
      if (used.length > 1) complain(`has both @${used.join(' and @')}.`, 'Keep one of them.');
      for (const name of used.length === 0 ? (['claim', 'range'] as const) : []) {
        if (!field.args.some((argument) => reachesDirective(argument, name))) continue;
        complain(
          `has a @${name} argument that nothing reads.`,
          'It works with @live, @feed, @lookup and @insert.',
        );
      }

      if (used.length > 0 && isAbstractType(getNamedType(field.type))) {
        complain('gives an interface or a union, which rows cannot fill.', 'Give it an object type.');
      }

      const live = directiveOn(field, 'live');
      const feed = directiveOn(field, 'feed');
      if ((live || feed) && parent !== declared.getSubscriptionType()) {
        complain(`has @${used[0]}, which belongs on a field of Subscription.`, 'Move it there.');
      }
      if (live) {
        const everyMs = live.every == null ? undefined : readDurationMs('every', live.every, complain);
        if (everyMs === 0) complain('has no time at all for "every".', 'Give a longer one, such as 1s.');
        if (live.key) checkKey(field, live.key, complain);
        views.push({
          ...readSql(base, live, complain),
          key: live.key ? [...new Set(live.key)] : undefined,
          batchBy: live.batchBy ?? undefined,
          throttleMs: readDurationMs('throttle', live.throttle ?? '', complain),
          everyMs,
          tables: live.tables ?? [],
          incremental: live.incremental === true,
          query: live.query === true,
        });
      }
      if (feed) {
        const graceMs = readDurationMs('grace', feed.grace, complain);
        feeds.push({ ...readSql(base, feed, complain), cursor: feed.cursor, graceMs });
      }

      const lookup = directiveOn(field, 'lookup');
      if (lookup && (!isObjectType(parent) || roots.includes(parent))) {
        complain('has @lookup, which belongs on a field of a row type or an entity.');
      } else if (lookup && isObjectType(parent)) {
        const named = { ...base, name: `${parent.name}.${field.name}` };
        lookups.push({ ...readSql(named, lookup, complain), parent, from: lookup.from, to: lookup.to });
      }

      const insert = directiveOn(field, 'insert');
      if (insert && parent !== declared.getMutationType()) {
        complain('has @insert, which belongs on a field of Mutation.', 'Move it there.');
      }
      if (insert) inserts.push({ ...base, table: insert.table });
    }
  }
  return { declared, views, feeds, lookups, inserts };
}
