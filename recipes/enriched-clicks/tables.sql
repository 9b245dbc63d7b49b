CREATE TABLE clicks (
  ts DateTime64(3, 'UTC') DEFAULT now64(3),
  id UInt64,
  user_id UInt64,
  page String
) ENGINE = MergeTree ORDER BY ts;

-- To change a profile, insert it again.
CREATE TABLE profiles (user_id UInt64, country String) ENGINE = ReplacingMergeTree ORDER BY user_id;

CREATE DICTIONARY profile_of (user_id UInt64, country String DEFAULT 'unknown')
PRIMARY KEY user_id
SOURCE(CLICKHOUSE(QUERY 'SELECT user_id, country FROM profiles FINAL'))
LAYOUT(HASHED())
LIFETIME(10);
