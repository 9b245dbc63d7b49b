import { coerceInputValue, type GraphQLInputObjectType, getNamedType } from 'graphql';
import { directiveOn, reachesDirective } from '../catalog/directives.ts';
import type { InputDefinition } from '../catalog/input-paths.ts';
import { isExactNumber } from '../clickhouse/values/numbers.ts';
import { ClientError } from '../errors.ts';
import type { Args } from '../plans/plan.ts';
import { type Caller, claimsOf } from './caller.ts';

/**
 * Gives a copy of the client's arguments with every `@claim` filled from the token, at any depth.
 * Throws `FORBIDDEN` unless the token has those claims, and allows each `@among` value.
 */
export type ApplyClaims = (args: Args, caller: Caller) => Args;

type Apply = (value: unknown, caller: Caller) => unknown;

/** A name that is there as it stands wins over a path, as namespaced claims are URLs with dots. */
function claimAt(holder: unknown, path: string): unknown {
  if (typeof holder !== 'object' || holder === null) return undefined;
  const own = Object.entries(holder);
  const [name, value] =
    own.find(([key]) => key === path) ?? own.find(([key]) => path.startsWith(`${key}.`)) ?? [];
  return name === undefined || name === path ? value : claimAt(value, path.slice(name.length + 1));
}

function requireClaim(caller: Caller, name: string): unknown {
  const value = claimAt(claimsOf(caller), name);
  if (value == null) throw new ClientError('FORBIDDEN', `The token has no "${name}" claim.`);
  return value;
}

/** A rounded id would be another tenant's. */
function mayBeRounded(item: unknown): boolean {
  return typeof item === 'number' && !isExactNumber(item);
}

/** One mutation asks for the same claim for each of its rows. */
function oncePerCaller<T>(read: (caller: Caller) => T): (caller: Caller) => T {
  const known = new WeakMap<Caller, T>();
  return (caller) => known.getOrInsertComputed(caller, read);
}

function fillerOf({ type }: InputDefinition, claim: string): Apply {
  const read = oncePerCaller((caller) => {
    const value = requireClaim(caller, claim);
    const coerced = [value].flat().some(mayBeRounded) ? undefined : coerceInputValue(value, type);
    if (coerced !== undefined) return coerced;
    throw new ClientError('FORBIDDEN', `The token's "${claim}" claim is not a valid ${type}.`);
  });
  return (_, caller) => read(caller);
}

/** An item of the claim that is not of the input's type allows nothing. No claim allows null. */
function checkerOf({ name, type }: InputDefinition, claim: string): Apply {
  const itemType = getNamedType(type);
  const isList = String(type).startsWith('[');
  const allowedFor = oncePerCaller((caller) => {
    const items = [requireClaim(caller, claim)].flat().filter((item) => !mayBeRounded(item));
    const values = items.map((item) => coerceInputValue(item, itemType));
    return new Set(values.flatMap((value) => (value == null ? [] : JSON.stringify(value))));
  });
  return (value, caller) => {
    const allowed = allowedFor(caller);
    const items = isList ? [value ?? []].flat(Number.POSITIVE_INFINITY) : [value];
    if (items.every((item) => allowed.has(JSON.stringify(item)))) return value;
    throw new ClientError('FORBIDDEN', `The token's "${claim}" claim does not allow this "${name}".`);
  };
}

function applierOf(input: InputDefinition): Apply {
  const [claim, among] = [directiveOn(input, 'claim'), directiveOn(input, 'among')];
  if (claim) return fillerOf(input, claim.name);
  if (among) return checkerOf(input, among.claim);
  let applyToFields: ApplyClaims | undefined;
  const apply: Apply = (value, caller) => {
    if (value == null) return value;
    if (Array.isArray(value)) return value.map((item) => apply(item, caller));
    // Compiled on first use, because an input type may contain itself.
    applyToFields ??= compileClaims(
      Object.values((getNamedType(input.type) as GraphQLInputObjectType).getFields()),
    );
    return applyToFields(value as Args, caller);
  };
  return apply;
}

export function compileClaims(inputs: readonly InputDefinition[]): ApplyClaims {
  const appliers = inputs
    .filter((input) => reachesDirective(input, 'claim') || reachesDirective(input, 'among'))
    .map((input) => [input.name, applierOf(input)] as const);
  if (appliers.length === 0) return (args) => args;
  return (args, caller) => {
    const applied = { ...args };
    for (const [name, apply] of appliers) applied[name] = apply(args[name], caller);
    return applied;
  };
}
