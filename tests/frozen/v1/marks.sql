INSERT INTO django_snowflake_lease VALUES (-9223372036854775807, 0, '5f2c0e9ab41d7736c8a09e3b1f64d2aa', '{"started": 1798186000000000, "file": 16385}', 0, 1788186000000, 'file');
INSERT INTO django_snowflake_ticket VALUES ('#origin', 1000, 'file');
INSERT INTO django_snowflake_ticket VALUES ('#started', 1798186000000000, '');
INSERT INTO django_snowflake_ticket VALUES ('#file', 16392, '');
INSERT INTO django_snowflake_ticket VALUES ('#skipping', 1788186000000, '');
