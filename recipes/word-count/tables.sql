CREATE TABLE lines (text String) ENGINE = MergeTree ORDER BY ();
