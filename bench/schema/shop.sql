SELECT id, concat('Shop ', id) AS name, sum(amount) AS gmv, count() AS orders
FROM orders WHERE id IN {id:Array(UInt32)} GROUP BY id
