CREATE TABLE trades (
  symbol LowCardinality(String),
  ask Decimal(12, 2),
  -- Event time: when the trade happened.
  traded_at DateTime64(3, 'UTC'),
  -- Processing time: when ClickHouse got it.
  received_at DateTime64(3, 'UTC') DEFAULT now64(3)
) ENGINE = MergeTree ORDER BY (symbol, traded_at);
