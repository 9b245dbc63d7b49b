export const THROTTLE_MS = 500;
/** These take one query a refresh. `totals` may be incremental, which takes several small ones. */
export const VIEWS = ['regions', 'mine'];

export const TABLE = `CREATE TABLE events (id UInt32, tenant UInt32, region UInt8, amount UInt64,
    at DateTime64(3) DEFAULT now64(3))
  ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10000`;

const SUMS = 'count() AS count, max(id) AS last, sum(amount) AS sum FROM events';

/** Each result names the last write that it includes, so the checker can work out what all of it must be. */
export function schemaOf(every: string | undefined) {
  const pace = `throttle: "${THROTTLE_MS}ms", every: ${every ? `"${every}"` : null}`;
  return `
    type Sums { count: Int!  last: Int!  sum: BigInt! }
    type Region { region: Int!  count: Int!  last: Int!  sum: BigInt! }
    type Event { id: Int!  amount: BigInt! }
    input EventInput { id: Int!  tenant: Int! @claim(name: "tenant")  region: Int!  amount: BigInt! }

    type Mutation { add(rows: [EventInput!]!, idempotencyKey: String): Int! @insert(table: "events") }
    type Subscription {
      totals: Sums! @live(${pace}, sql: "SELECT ${SUMS}")
      regions: [Region!]! @live(${pace}, incremental: false, key: ["region"], sql: "SELECT region, ${SUMS} GROUP BY region ORDER BY region")
      mine(tenant: Int! @claim(name: "tenant")): Sums @live(${pace}, incremental: false, batchBy: "tenant",
        sql: "SELECT tenant, ${SUMS} WHERE tenant IN {tenant:Array(UInt32)} GROUP BY tenant")
      own(tenant: Int! @claim(name: "tenant")): Sums @live(${pace}, incremental: false,
        sql: "SELECT ${SUMS} WHERE tenant = {tenant:UInt32} AND at >= today() - 7")
      events(tenant: Int! @claim(name: "tenant")): [Event!]! @feed(cursor: ["at", "id"], grace: "20s",
        sql: "SELECT at, id, amount FROM events WHERE tenant = {tenant:UInt32}")
    }`;
}
