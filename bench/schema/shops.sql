SELECT id, concat('Shop ', id) AS name, sum(amount) AS gmv, count() AS orders
FROM orders GROUP BY id ORDER BY id
