CREATE TABLE IF NOT EXISTS orders (
  id UUID DEFAULT generateUUIDv4(),
  ts DateTime64(3, 'UTC') DEFAULT now64(3),
  region LowCardinality(String),
  product_id UInt32,
  amount Decimal(18, 2)
)
ENGINE = MergeTree
ORDER BY (ts, id);

CREATE TABLE IF NOT EXISTS products
ENGINE = MergeTree
ORDER BY id
AS SELECT * FROM values(
  'id UInt32, name String, price Decimal(18, 2)',
  (1, 'Wireless earbuds', 129),
  (2, 'Espresso machine', 249),
  (3, 'Trail running shoes', 119.5),
  (4, 'Robot vacuum', 279),
  (5, 'Mechanical keyboard', 139.9),
  (6, 'Down jacket', 189),
  (7, 'Air fryer', 109.99),
  (8, 'Smart watch', 219),
  (9, 'Cabin suitcase', 159),
  (10, 'E-reader', 149.99),
  (11, 'Cast-iron pot', 124.5),
  (12, 'Pocket projector', 259)
);
