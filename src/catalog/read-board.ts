import { getNullableType, isObjectType } from 'graphql';
import type { BoardDirectiveArgs } from '../generated/directives.ts';
import type { BoardDefinition, ViewDefinition } from './definitions.ts';
import { directiveOn } from './directives.ts';
import { type Field, FieldReader, type Reading } from './read-fields.ts';

/** The arguments of `@live` that mean nothing on a panel, each with the mend. */
const NOT_FOR_PANELS: Readonly<Record<string, string>> = {
  throttle: 'Put it on @board: all panels refresh together.',
  every: 'Put it on @board: all panels refresh together.',
  query: 'Put it on @board.',
  key: 'Remove it: a board sends whole results.',
  batchBy: 'Remove it: a board runs one query for each set of arguments.',
};

export function readBoard(
  reading: Reading,
  board: FieldReader,
  directive: BoardDirectiveArgs,
): BoardDefinition {
  const { name, field, tenantColumn } = board.definition;
  const type = getNullableType(field.type);
  const fields = isObjectType(type) ? Object.values<Field>(type.getFields()) : [];
  const panels: ViewDefinition[] = [];
  for (const own of fields) {
    const panel = new FieldReader(
      { ...reading, tenantColumn },
      { name: `${type}` },
      own,
      `${name}.${own.name}`,
    );
    const live = directiveOn(own, 'live');
    if (directiveOn(own, 'lookup'))
      panel.complain('has @lookup, but a board is no row.', 'Make it a panel, with @live.');
    if (!live) continue;
    const written = own.astNode?.directives?.find((node) => node.name.value === 'live')?.arguments ?? [];
    for (const argument of written.map((node) => node.name.value)) {
      const mend = NOT_FOR_PANELS[argument];
      if (mend) panel.complain(`is a panel, and takes no "${argument}".`, mend);
    }
    for (const clash of own.args.filter((one) => field.args.some((other) => other.name === one.name))) {
      panel.complain(
        `has the argument "${clash.name}", which its board has too.`,
        "Remove it: a panel takes its board's arguments.",
      );
    }
    panels.push(panel.view({ ...live, key: null }, field.args));
  }
  if (panels.length === 0)
    board.complain('has @board, but no panels.', 'Give it one object type, whose fields have @live.');
  return { ...board.definition, ...board.pace(directive), panels };
}
