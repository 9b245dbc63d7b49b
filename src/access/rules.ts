import {
  type DocumentNode,
  type GraphQLCompositeType,
  type GraphQLSchema,
  isAbstractType,
  isObjectType,
  isUnionType,
  type OperationDefinitionNode,
  separateOperations,
  TypeInfo,
  visit,
  visitWithTypeInfo,
} from 'graphql';
import { directiveOn } from '../catalog/directives.ts';
import { type Problem, placeOf, SchemaError } from '../catalog/problems.ts';
import { ClientError } from '../errors.ts';
import type { AccessDirectiveArgs } from '../generated/directives.ts';
import { type Caller, type Claims, claimsOf } from './caller.ts';

/** Each method throws unless the caller may. */
export interface Authorize {
  /** Select all of an operation's fields. It is judged as a whole, before any of it runs. */
  operation(document: DocumentNode, operation: OperationDefinitionNode, caller: Caller): void;
  /** Learn of the schema, as from a validation error that suggests a field's name. */
  readingSchema(caller: Caller): void;
}

/** The scopes that an operation needs, each with a field that asks for it. Undefined if it needs no token at all. */
type Needs = ReadonlyMap<string, string> | undefined;

const DESCRIBING_FIELDS = ['__schema', '__type', '_service'];

/** Without a key nothing can be verified, so a schema that relies on tokens must not be served. */
export function refuseTokenRules(expanded: DocumentNode): void {
  const problems: Problem[] = [];
  visit(expanded, {
    Directive(node): void {
      const scoped = directiveOn({ astNode: { directives: [node] } }, 'access')?.scopes?.length;
      // Generated twins, which have no place, repeat what their originals say.
      if (!node.loc || (!['claim', 'among'].includes(node.name.value) && !scoped)) return;
      problems.push({
        place: placeOf(node),
        message: `@${node.name.value} needs verified tokens, but no token key is configured.`,
        mend: 'Set LIVEHOUSE_JWT_SECRET or LIVEHOUSE_JWKS_URL.',
      });
    },
  });
  if (problems.length > 0) throw new SchemaError(problems);
}

function readRules(expanded: DocumentNode): Map<string, AccessDirectiveArgs> {
  const rules = new Map<string, AccessDirectiveArgs>();
  for (const type of expanded.definitions) {
    for (const astNode of ('fields' in type && type.fields) || []) {
      const rule = directiveOn({ astNode }, 'access');
      if (rule && 'name' in type) rules.set(`${type.name?.value}.${astNode.name.value}`, rule);
    }
  }
  return rules;
}

/** Issuers spell the claim in three ways, as a list or as words. */
function scopesOf({ scope, scp, scopes }: Claims): unknown[] {
  return [scope, scp, scopes].flatMap((claim) => (typeof claim === 'string' ? claim.split(' ') : claim));
}

/**
 * The rules with a token key configured. A field through which data is entered needs a token unless it is
 * public: those of the root types, and those of entities when `_entities` is asked. Any other field needs
 * only what its own `@access` says. The schema may be read by whoever may use some of it.
 */
export function createAuthorizer(expanded: DocumentNode, schema: GraphQLSchema): Authorize {
  const rules = readRules(expanded);
  const somethingIsPublic = rules.values().some((rule) => rule.public);
  const roots: unknown[] = [schema.getQueryType(), schema.getMutationType(), schema.getSubscriptionType()];
  const entityUnion = schema.getType('_Entity');
  const entities: readonly unknown[] = isUnionType(entityUnion) ? entityUnion.getTypes() : [];
  const known = new WeakMap<OperationDefinitionNode, Needs>();

  function needsOf(document: DocumentNode): Needs {
    const selected: [GraphQLCompositeType, string][] = [];
    const types = new TypeInfo(schema);
    const Field = ({ name }: { name: { value: string } }): void => {
      selected.push([types.getParentType() as GraphQLCompositeType, name.value]);
    };
    visit(document, visitWithTypeInfo(types, { Field }));
    const entries = selected.some(([, name]) => name === '_entities') ? [...roots, ...entities] : roots;

    let needs: Needs;
    for (const [parent, name] of selected) {
      if (name === '__typename') continue;
      if (somethingIsPublic && (DESCRIBING_FIELDS.includes(name) || name === '_entities')) continue;
      for (const type of isAbstractType(parent) ? schema.getPossibleTypes(parent) : [parent]) {
        const owners = isObjectType(type) ? [type, ...type.getInterfaces()] : [];
        const own = owners.flatMap((owner) => rules.get(`${owner.name}.${name}`) ?? []);
        const scopes = own.flatMap((rule) => rule.scopes ?? []);
        const isOpen = own.length > 0 ? own.every((rule) => rule.public) : !entries.includes(type);
        if (!isOpen || scopes.length > 0)
          needs = new Map([
            ...scopes.map((scope) => [scope, `${type.name}.${name}`] as const),
            ...(needs ?? []),
          ]);
      }
    }
    return needs;
  }

  function authorize(document: DocumentNode, operation: OperationDefinitionNode, caller: Caller): void {
    if (!known.has(operation)) {
      known.set(
        operation,
        needsOf(separateOperations(document)[operation.name?.value ?? ''] as DocumentNode),
      );
    }
    const needs = known.get(operation);
    if (!needs) return;
    const held = scopesOf(claimsOf(caller));
    for (const [scope, field] of needs) {
      if (!held.includes(scope))
        throw new ClientError('FORBIDDEN', `The token lacks the scope "${scope}", which ${field} needs.`);
    }
  }

  return {
    operation: authorize,
    readingSchema(caller): void {
      if (!somethingIsPublic) claimsOf(caller);
    },
  };
}
