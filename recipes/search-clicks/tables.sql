CREATE TABLE searches (ts DateTime64(3, 'UTC') DEFAULT now64(3), user_id UInt32, terms String)
ENGINE = MergeTree ORDER BY ts;

CREATE TABLE clicks (ts DateTime64(3, 'UTC') DEFAULT now64(3), user_id UInt32, page String)
ENGINE = MergeTree ORDER BY ts;
