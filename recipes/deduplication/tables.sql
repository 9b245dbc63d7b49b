-- Rows with the same sorting key are one payment. The writer must send the same id when it retries.
CREATE TABLE payments (id UInt64, amount Decimal(18, 2)) ENGINE = ReplacingMergeTree ORDER BY id;
