CREATE TABLE events (
  site_id UInt32,
  ts DateTime64(3) DEFAULT now64(3),
  id UUID DEFAULT generateUUIDv4(),
  visitor_id UInt64,
  session_id UInt64,
  path LowCardinality(String),
  country LowCardinality(String),
  device Enum8('desktop' = 1, 'phone' = 2)
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(ts)
ORDER BY (site_id, ts);
