CREATE TABLE django_snowflake_ticket (
    name VARCHAR(200) NOT NULL PRIMARY KEY,
    high_water BIGINT NOT NULL,
    note VARCHAR(255) NOT NULL
);
INSERT INTO django_snowflake_ticket VALUES ('#server', 1, '3fa9c2d07b15 1 2');
INSERT INTO django_snowflake_ticket VALUES ('#roster', 1, '3fa9c2d07b15 -');
INSERT INTO django_snowflake_ticket VALUES ('orders', 41, '');
