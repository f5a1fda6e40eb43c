CREATE TABLE django_snowflake_lease (
    worker_id BIGINT NOT NULL PRIMARY KEY,
    reserved_until BIGINT NOT NULL,
    token VARCHAR(32) NOT NULL,
    host VARCHAR(255) NOT NULL,
    pid BIGINT NOT NULL,
    heartbeat_at BIGINT NOT NULL,
    note VARCHAR(255) NOT NULL
);
INSERT INTO django_snowflake_lease VALUES (-1, 0, '1', '', 0, 0, 'time:41,worker:10,sequence:12;tick:1;epoch:1288834974657');
INSERT INTO django_snowflake_lease VALUES (0, 1798186000000, 'reserved', '', 0, 0, 'billing');
INSERT INTO django_snowflake_lease VALUES (1, 3155760000000, '5f2c0e9ab41d7736c8a09e3b1f64d2aa', 'web', 41, 1798186000000, '');
INSERT INTO django_snowflake_lease VALUES (2, 1788186000000, '', 'web', 42, 1788185999100, '');
