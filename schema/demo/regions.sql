SELECT region, sum(amount) AS revenue, count() AS orders
FROM orders
GROUP BY region
ORDER BY revenue DESC, region
