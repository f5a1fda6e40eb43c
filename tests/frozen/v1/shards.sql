CREATE TABLE django_snowflake_shard (name VARCHAR(200) NOT NULL PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO django_snowflake_shard VALUES ('held', '1 10 0-3,7');
INSERT INTO django_snowflake_shard VALUES ('leaving 7', 'north');
