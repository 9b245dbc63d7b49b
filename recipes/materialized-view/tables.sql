CREATE TABLE visits (page String, user_id UInt64) ENGINE = MergeTree ORDER BY page;

CREATE TABLE page_totals (
  page String,
  visits SimpleAggregateFunction(sum, UInt64),
  visitors AggregateFunction(uniqExact, UInt64)
) ENGINE = AggregatingMergeTree ORDER BY page;

-- It sees only the inserts made after it was created.
CREATE MATERIALIZED VIEW page_totals_writer TO page_totals AS
SELECT page, count() AS visits, uniqExactState(user_id) AS visitors FROM visits GROUP BY page;
