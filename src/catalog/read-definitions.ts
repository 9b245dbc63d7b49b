import {
  type GraphQLNamedType,
  type GraphQLSchema,
  getNamedType,
  isAbstractType,
  isInputObjectType,
  isInterfaceType,
  isObjectType,
} from 'graphql';
import type {
  BoardDefinition,
  Declarations,
  FeedDefinition,
  InsertDefinition,
  LookupDefinition,
  ViewDefinition,
} from './definitions.ts';
import { directiveOn, reachesDirective } from './directives.ts';
import type { InputDefinition } from './input-paths.ts';
import { placeOf, type Report } from './problems.ts';
import { readBoard } from './read-board.ts';
import { type Field, FieldReader } from './read-fields.ts';

const FIELD_DIRECTIVES = ['live', 'board', 'feed', 'lookup', 'insert'] as const;

function readTenant({ astNode, extensionASTNodes }: GraphQLSchema): Declarations['tenant'] {
  const node = [astNode, ...extensionASTNodes].find((one) => directiveOn({ astNode: one }, 'tenant'));
  const column = directiveOn({ astNode: node }, 'tenant')?.column;
  return column === undefined ? undefined : { column, place: placeOf(node) };
}

function checkAmong(input: InputDefinition, report: Report): void {
  if (!directiveOn(input, 'among')) return;
  const complain = (message: string, mend: string): void =>
    report({ place: placeOf(input.astNode), message: `"${input.name}" ${message}`, mend });
  if (directiveOn(input, 'claim'))
    complain(
      'has both @claim and @among.',
      'Keep @among if the client chooses the value, and @claim if not.',
    );
  if (isInputObjectType(getNamedType(input.type)))
    complain('has @among, but is an input object.', 'Put @among on its fields.');
}

/** Reports the directives that do not go with each other, or with the field's type. */
function checkCompany(reader: FieldReader): void {
  const { field } = reader.definition;
  const used = FIELD_DIRECTIVES.filter((name) => directiveOn(field, name));
  if (used.length > 1) reader.complain(`has both @${used.join(' and @')}.`, 'Keep one of them.');
  for (const name of used.length === 0 ? (['claim', 'among', 'range'] as const) : []) {
    if (!field.args.some((argument) => reachesDirective(argument, name))) continue;
    const mend = 'It works with @live, @board, @feed, @lookup and @insert.';
    reader.complain(`has a @${name} argument that nothing reads.`, mend);
  }
  if (used.length > 0 && isAbstractType(getNamedType(field.type)))
    reader.complain('gives an interface or a union, which rows cannot fill.', 'Give it an object type.');
}

/** Reads what each of our directives says, and reports those that are misplaced or malformed. */
export function readDefinitions(declared: GraphQLSchema, folder: string, report: Report): Declarations {
  const views: ViewDefinition[] = [];
  const boards: BoardDefinition[] = [];
  const feeds: FeedDefinition[] = [];
  const lookups: LookupDefinition[] = [];
  const inserts: InsertDefinition[] = [];
  const tenant = readTenant(declared);
  const reading = { folder, tenantColumn: tenant?.column, report };
  const subscription = declared.getSubscriptionType();
  const roots: unknown[] = [declared.getQueryType(), declared.getMutationType(), subscription];
  const boardTypes: unknown[] = Object.values<Field>(subscription?.getFields() ?? {}).flatMap((field) =>
    directiveOn(field, 'board') ? getNamedType(field.type) : [],
  );

  function readField(parent: GraphQLNamedType, field: Field): void {
    const reader = new FieldReader(reading, parent, field);
    checkCompany(reader);
    for (const argument of field.args) checkAmong(argument, report);
    const [live, board, feed] = [
      directiveOn(field, 'live'),
      directiveOn(field, 'board'),
      directiveOn(field, 'feed'),
    ];
    const isPanel = live && parent !== subscription && boardTypes.includes(parent);
    if ((live || board || feed) && !isPanel && parent !== subscription) {
      const name = live ? 'live' : board ? 'board' : 'feed';
      const orBoard = live ? ', or give this type to a field with @board' : '';
      reader.complain(`has @${name}, which belongs on a field of Subscription.`, `Move it there${orBoard}.`);
    }
    if (!board && boardTypes.includes(getNamedType(field.type)))
      reader.complain(
        "gives a board's type, whose panels only a board can fill.",
        'Give it a type of its own.',
      );
    if (live && !isPanel) views.push(reader.view(live));
    if (board) boards.push(readBoard(reading, reader, board));
    if (feed)
      feeds.push({
        ...reader.sql(feed),
        cursor: feed.cursor,
        graceMs: reader.durationMs('grace', feed.grace),
      });

    const lookup = directiveOn(field, 'lookup');
    if (lookup && (!isObjectType(parent) || roots.includes(parent))) {
      reader.complain('has @lookup, which belongs on a field of a row type or an entity.');
    } else if (lookup && isObjectType(parent)) {
      const named = new FieldReader(reading, parent, field, `${parent.name}.${field.name}`);
      lookups.push({ ...named.sql(lookup), parent, from: lookup.from, to: lookup.to });
    }

    const insert = directiveOn(field, 'insert');
    if (insert && parent !== declared.getMutationType())
      reader.complain('has @insert, which belongs on a field of Mutation.', 'Move it there.');
    if (insert) inserts.push({ ...reader.definition, table: insert.table, rowId: insert.rowId ?? undefined });
  }

  for (const type of Object.values(declared.getTypeMap())) {
    if (isInputObjectType(type))
      for (const field of Object.values(type.getFields())) checkAmong(field, report);
    if (isObjectType(type) || isInterfaceType(type))
      for (const field of Object.values<Field>(type.getFields())) readField(type, field);
  }
  return { declared, tenant, views, boards, feeds, lookups, inserts };
}
