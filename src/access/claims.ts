import {
  coerceInputValue,
  type GraphQLArgument,
  type GraphQLInputField,
  type GraphQLInputObjectType,
  getNamedType,
} from 'graphql';
import { directiveOn, reachesDirective } from '../catalog/directives.ts';
import { isExactNumber } from '../clickhouse/values/numbers.ts';
import { ClientError } from '../errors.ts';
import type { Args } from '../plans/plan.ts';
import { type Caller, claimsOf } from './caller.ts';

type Input = GraphQLArgument | GraphQLInputField;

/** Gives a copy of the client's arguments with every `@claim` filled from the token, at any depth. */
export type FillClaims = (args: Args, caller: Caller) => Args;

/** A name that is there as it stands wins over a path, as namespaced claims are URLs with dots. */
function claimAt(holder: unknown, path: string): unknown {
  if (typeof holder !== 'object' || holder === null) return undefined;
  const own = Object.entries(holder);
  const [name, value] =
    own.find(([key]) => key === path) ?? own.find(([key]) => path.startsWith(`${key}.`)) ?? [];
  return name === undefined || name === path ? value : claimAt(value, path.slice(name.length + 1));
}

function readClaim(caller: Caller, name: string, { type }: Input): unknown {
  const value = claimAt(claimsOf(caller), name);
  if (value == null) throw new ClientError('FORBIDDEN', `The token has no "${name}" claim.`);
  const refuse = (): never => {
    throw new ClientError('FORBIDDEN', `The token's "${name}" claim is not a valid ${type}.`);
  };
  // A rounded id would be another tenant's.
  if ([value].flat().some((item) => typeof item === 'number' && !isExactNumber(item))) refuse();
  return coerceInputValue(value, type, refuse);
}

export function compileClaims(inputs: readonly Input[]): FillClaims {
  const fillers = inputs
    .filter((input) => reachesDirective(input, 'claim'))
    .map((input): [string, (value: unknown, caller: Caller) => unknown] => {
      const claim = directiveOn(input, 'claim');
      if (claim) {
        // One mutation asks for the same claim for each of its rows.
        const read = new WeakMap<Caller, unknown>();
        return [
          input.name,
          (_, caller) =>
            read.get(caller) ?? read.set(caller, readClaim(caller, claim.name, input)).get(caller),
        ];
      }
      let fillFields: FillClaims | undefined;
      const fill = (value: unknown, caller: Caller): unknown => {
        if (value == null) return value;
        if (Array.isArray(value)) return value.map((item) => fill(item, caller));
        // Compiled on first use, because an input type may contain itself.
        fillFields ??= compileClaims(
          Object.values((getNamedType(input.type) as GraphQLInputObjectType).getFields()),
        );
        return fillFields(value as Args, caller);
      };
      return [input.name, fill];
    });
  if (fillers.length === 0) return (args) => args;
  return (args, caller) => {
    const filled = { ...args };
    for (const [name, fill] of fillers) filled[name] = fill(args[name], caller);
    return filled;
  };
}
