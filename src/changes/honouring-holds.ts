import type { LookupPlan, QueryPlan, Varied } from '../plans/plan.ts';
import type { Plans } from '../plans/plan-catalog.ts';
import { heldError } from './follower.ts';
import type { Followers } from './followers.ts';

/**
 * A hold freezes a view as a whole. Feeds and lookups are read piece by piece, so each of their reads fails
 * instead if its table is on hold at any time before it ends.
 */
export function honouringHolds(plans: Plans, followers: Followers): Plans {
  function honouring<Plan extends QueryPlan>(plan: Plan): Plan {
    const read: QueryPlan['read'] = async (...args) => {
      const { isHeld, onHold } = followers.subjectOf(plan.sources);
      let wasHeld = isHeld;
      const held = (): void => {
        wasHeld = true;
      };
      onHold.add(held);
      try {
        const rows = wasHeld ? [] : await plan.read(...args);
        if (wasHeld) throw heldError();
        return rows;
      } finally {
        onHold.delete(held);
      }
    };
    return { ...plan, read };
  }
  function honouringVariants({ variants, ...plan }: Varied<LookupPlan>): Varied<LookupPlan> {
    const planFor: typeof variants.planFor = (params) => variants.planFor(params).then(honouring);
    return { ...plan, variants: { ...variants, planFor } };
  }
  const lookups = new Map([...plans.lookups].map(([name, plan]) => [name, honouringVariants(plan)]));
  const feeds = plans.feeds.map((feed) => {
    const vary: typeof feed.vary = (...choices) => {
      const { key, plan } = feed.vary(...choices);
      return { key, plan: () => plan().then(honouring) };
    };
    return { ...honouring(feed), vary };
  });
  return { ...plans, feeds, lookups };
}
