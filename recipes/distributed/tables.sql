-- Run these on every node of your cluster, and put its name in place of `default`.
CREATE TABLE orders_local (id UInt64, amount Decimal(18, 2)) ENGINE = MergeTree ORDER BY id;

CREATE TABLE orders AS orders_local ENGINE = Distributed(default, currentDatabase(), orders_local, id);
