CREATE TABLE heartbeats (ts DateTime DEFAULT now(), device String)
ENGINE = MergeTree ORDER BY ts
TTL ts + INTERVAL 1 MINUTE;
