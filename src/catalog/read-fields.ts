import { dirname, isAbsolute, join } from 'node:path';
import {
  type GraphQLArgument,
  type GraphQLField,
  type GraphQLObjectType,
  getNullableType,
  isListType,
  isObjectType,
} from 'graphql';
import { messageOf } from '../errors.ts';
import type { BoardDirectiveArgs, LiveDirectiveArgs } from '../generated/directives.ts';
import { DURATION_HINT, parseDurationMs } from '../units.ts';
import type { Definition, Pace, SqlDefinition, ViewDefinition } from './definitions.ts';
import { directiveOn } from './directives.ts';
import { readFragments } from './fragments.ts';
import { nearMiss, placeOf, type Report } from './problems.ts';
import { type Written, writtenFrom, writtenIn, writtenInFile } from './written.ts';

export type Field = GraphQLField<unknown, unknown>;
type SqlArguments = { readonly sql?: string | null; readonly file?: string | null };

/** What holds for a whole schema folder. */
export interface Reading {
  readonly folder: string;
  readonly tenantColumn: string | undefined;
  readonly report: Report;
}

/** The type of a row, if the field is a list of objects. */
export function rowTypeOf(field: Field): GraphQLObjectType | undefined {
  const type = getNullableType(field.type);
  const item = isListType(type) ? getNullableType(type.ofType) : undefined;
  return isObjectType(item) ? item : undefined;
}

/** Reads the directives of one field. */
export class FieldReader {
  readonly definition: Definition;

  constructor(
    private readonly reading: Reading,
    private readonly parent: { readonly name: string },
    field: Field,
    name = field.name,
  ) {
    const tenantColumn = directiveOn(field, 'access')?.allTenants ? undefined : reading.tenantColumn;
    this.definition = { name, field, place: placeOf(field.astNode), tenantColumn };
  }

  complain(message: string, mend?: string): void {
    const { field, place } = this.definition;
    this.reading.report({ place, message: `${this.parent.name}.${field.name} ${message}`, mend });
  }

  durationMs(argument: string, text: string): number {
    const durationMs = parseDurationMs(text);
    if (durationMs === undefined) this.complain(`has "${text}" for "${argument}".`, `Give ${DURATION_HINT}.`);
    return durationMs ?? Number.NaN;
  }

  /** `shared` are the arguments that it takes from its board. */
  sql(directive: SqlArguments, shared: readonly GraphQLArgument[] = []): SqlDefinition {
    const { definition, reading } = this;
    const written = this.#written(directive);
    const args = [...shared, ...definition.field.args];
    const including = {
      name: definition.name,
      args,
      schemaFile: definition.place.file,
      folder: reading.folder,
    };
    return { ...definition, ...written, args, fragments: readFragments(written, including, reading.report) };
  }

  pace({ every, throttle, query }: BoardDirectiveArgs): Pace {
    const everyMs = every == null ? undefined : this.durationMs('every', every);
    if (everyMs === 0) this.complain('has no time at all for "every".', 'Give a longer one, such as 1s.');
    return { everyMs, throttleMs: this.durationMs('throttle', throttle ?? ''), query: query === true };
  }

  view(live: LiveDirectiveArgs, shared?: readonly GraphQLArgument[]): ViewDefinition {
    if (live.key) this.#checkKey(live.key);
    return {
      ...this.sql(live, shared),
      ...this.pace(live),
      key: live.key ? [...new Set(live.key)] : undefined,
      batchBy: live.batchBy ?? undefined,
      tables: live.tables ?? [],
      incremental: live.incremental === true,
    };
  }

  #written({ sql, file }: SqlArguments): Written {
    const { field, place } = this.definition;
    if ((sql == null) === (file == null)) this.complain('needs either "sql" or "file", and not both.');
    if (file == null) return writtenIn(field, 'sql', sql ?? '');
    const path = isAbsolute(file) ? file : join(dirname(place.file), file.replaceAll('\\', '/'));
    try {
      return writtenInFile(path);
    } catch (error) {
      this.complain(`cannot read its SQL: ${messageOf(error)}`, 'The path is relative to the schema file.');
      return writtenFrom(place, '');
    }
  }

  #checkKey(key: readonly string[]): void {
    const row = rowTypeOf(this.definition.field);
    if (!row || key.length === 0) {
      const mend = 'A key names one or more fields of a list of objects.';
      this.complain('has a "key" that cannot identify a row.', mend);
      return;
    }
    const fields = row.getFields();
    for (const name of key) {
      const keyField = fields[name];
      if (!keyField) {
        const mend = nearMiss(name, Object.keys(fields));
        this.complain(`has "${name}" in its key, but ${row.name} has no such field.`, mend);
      } else if (directiveOn(keyField, 'lookup')) {
        this.complain(`has the lookup "${name}" in its key.`, 'Use the field that it is looked up from.');
      }
    }
  }
}
