CREATE TABLE quotes (
  quoted_at DateTime64(3, 'UTC') DEFAULT now64(3),
  symbol LowCardinality(String),
  price Float64
) ENGINE = MergeTree ORDER BY quoted_at;
