import type { Lineage } from '../analysis/lineage.ts';
import type { LookupDefinition, SqlDefinition } from '../catalog/definitions.ts';
import type { Report, SchemaError } from '../catalog/problems.ts';
import type { Database, Params } from '../clickhouse/database.ts';
import type { Binding } from './plan-binding.ts';

/** What the checks of all fields share. */
export interface Planning {
  readonly lineage: Lineage;
  readonly lookups: readonly LookupDefinition[];
  readonly resolved: ReadonlySet<string>;
  readonly report: Report;
  /** For the checks that are made when a client first asks for a variant. */
  openLater(): Database;
  onLateProblem(error: SchemaError): void;
}

/** One statement of a field. */
export interface Variant<Definition extends SqlDefinition> {
  /** Its SQL is written out. */
  readonly definition: Definition;
  readonly binding: Binding;
  readonly choice: Params;
  readonly isDefault: boolean;
}
