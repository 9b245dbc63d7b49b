import type { Bound, Database, Params } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { bindValue } from '../clickhouse/values/bind-value.ts';
import type { ClickHouseType, Kind } from '../clickhouse/values/types.ts';
import { describeColumns } from './describe-columns.ts';
import type { QueryPlan } from './plan.ts';

/** ClickHouse works out constants while it describes a query, so text must suit its use: each is tried in turn. */
const SAMPLE_TEXTS = ['UTC', '1', 'day', '2026-01-01', '00000000-0000-0000-0000-000000000000', '127.0.0.1'];

const SAMPLES: Partial<Record<Kind, unknown>> = {
  integer: 1,
  float: 1,
  boolean: true,
  date: '2026-01-01',
  time: '2026-01-01T00:00:00Z',
  uuid: '00000000-0000-0000-0000-000000000000',
  ipv4: '127.0.0.1',
  ipv6: '::1',
  map: {},
  json: {},
};

function sampleValue(type: ClickHouseType, text: string): unknown {
  switch (type.kind) {
    case 'string':
      return text.slice(0, type.fixedBytes);
    case 'decimal':
      return type.precision > type.scale ? 1 : 0.5;
    case 'enum':
      return type.names[0];
    case 'array':
      return [sampleValue(type.element, text)];
    case 'tuple':
      return type.elements.map((element) => sampleValue(element.type, text));
    default:
      return SAMPLES[type.kind];
  }
}

/** A plausible value of a type. One that cannot be bound gets a blank, for ClickHouse to object to. */
export function sampleOf(name: string, type: ClickHouseType, text: string): Bound {
  try {
    return bindValue(type, sampleValue(type, /zone|tz/i.test(name) ? 'UTC' : text));
  } catch {
    return "''";
  }
}

/** Describes a query with the first samples that ClickHouse accepts. Rejects with its objection to the first. */
export async function describeWithSamples(
  database: Database,
  sql: string,
  sample: (text: string) => Params,
): Promise<{ params: Params; columns: QueryPlan['columns'] }> {
  const distinct = new Map(SAMPLE_TEXTS.map(sample).map((params) => [JSON.stringify(params), params]));
  let objection: unknown;
  for (const params of distinct.values()) {
    try {
      return { params, columns: await describeColumns(database, { sql, params }) };
    } catch (error) {
      if (!isFault(error, 'statement')) throw error;
      objection ??= error;
    }
  }
  throw objection;
}
