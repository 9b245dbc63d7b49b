SELECT sum(amount) AS revenue, count() AS orders FROM orders
