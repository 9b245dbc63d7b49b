CREATE TABLE orders (region String, amount Decimal(18, 2)) ENGINE = MergeTree ORDER BY region;

CREATE TABLE orders_topic (region String, amount Decimal(18, 2))
ENGINE = Kafka('localhost:9092', 'orders', 'livehouse-recipe', 'JSONEachRow')
-- The default is 7.5 s, and would be most of the delay.
SETTINGS kafka_flush_interval_ms = 500;

CREATE MATERIALIZED VIEW orders_consumer TO orders AS SELECT region, amount FROM orders_topic;
