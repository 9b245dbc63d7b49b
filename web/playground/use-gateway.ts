import {
  buildClientSchema,
  type GraphQLSchema,
  getIntrospectionQuery,
  type IntrospectionQuery,
  isObjectType,
  valueFromASTUntyped,
} from 'graphql';
import { useCallback, useEffect, useState } from 'react';
import { post } from './gateway.ts';
import { type ReadyQuery, readyQueries } from './ready-queries.ts';

const POLL_MS = 1500;

/** The explorer looks for `defaultValue`, and would otherwise take an argument that has a default for a required one. */
function schemaOf(introspection: IntrospectionQuery): GraphQLSchema {
  const schema = buildClientSchema(introspection);
  const fields = Object.values(schema.getTypeMap())
    .filter(isObjectType)
    .flatMap((type) => Object.values(type.getFields()));
  for (const arg of fields.flatMap(({ args }) => args))
    arg.defaultValue = arg.default?.literal && valueFromASTUntyped(arg.default.literal);
  return schema;
}

export interface Described {
  readonly schema?: GraphQLSchema;
  readonly ready: readonly ReadyQuery[];
  /** Why the schema cannot be read. */
  readonly problem?: string;
}

/** What only `dev` and `demo` tell. The id changes with each reload. */
interface Plans {
  readonly id: string;
  readonly plans: Readonly<Record<string, string>>;
}

/** Repeats a step for as long as it gives true. It starts again when the step is another. */
export function usePolling(step: (signal: AbortSignal) => Promise<boolean>): void {
  useEffect(() => {
    const stopped = new AbortController();
    const run = async (): Promise<void> => {
      if (!stopped.signal.aborted && (await step(stopped.signal).catch(() => true))) setTimeout(run, POLL_MS);
    };
    void run();
    return () => stopped.abort();
  }, [step]);
}

/** The schema as this token may see it, and each field's plan. Under `dev` both follow the edits. */
export function useGateway(token: string): Described & Partial<Plans> {
  const [plans, setPlans] = useState<Plans>();
  const [described, setDescribed] = useState<Described>({ ready: [] });

  usePolling(
    useCallback(async (signal) => {
      const response = await fetch('plans.json', { signal });
      if (!response.ok) return response.status >= 500;
      const next: Plans = await response.json();
      setPlans((last) => (last?.id === next.id ? last : next));
      return true;
    }, []),
  );

  usePolling(
    // biome-ignore lint/correctness/useExhaustiveDependencies: the answer depends on the token and on each reload.
    useCallback(
      async (signal) => {
        const { data, errors: [error] = [] } = await post({ query: getIntrospectionQuery() }, {}, signal);
        if (signal.aborted) return false;
        const introspection = data as unknown as IntrospectionQuery | undefined;
        if (introspection)
          setDescribed({ schema: schemaOf(introspection), ready: readyQueries(introspection) });
        else setDescribed((last) => ({ ...last, problem: error?.message }));
        return error?.extensions?.code === 'UNAVAILABLE';
      },
      [token, plans?.id],
    ),
  );

  return { ...described, ...plans };
}
