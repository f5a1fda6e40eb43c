CREATE SEQUENCE "public"."snowflake_next_id_slots" AS bigint MINVALUE 0 MAXVALUE 9007199254740991 START 7646924903804928 CACHE 1 NO CYCLE;
CREATE FUNCTION "public"."snowflake_next_id"() RETURNS bigint
LANGUAGE plpgsql VOLATILE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    slots CONSTANT regclass := '"public"."snowflake_next_id_slots"';
    tick bigint;
    slot bigint;
BEGIN
    BEGIN
        PERFORM pg_advisory_xact_lock(1936617335, slots::oid::integer);
        tick := floor((extract(epoch FROM clock_timestamp()) * 1000 - 1288834974657) / 1);
        IF tick >= 2199023255552 THEN
            RAISE 'The layout ran out of IDs on 2080-07-10. Check the clock.';
        END IF;
        slot := nextval(slots);
        IF slot / 4096 < tick THEN
            slot := setval(slots, tick * 4096 + floor(random() * 256)::bigint);
        ELSIF slot / 4096 > tick AND slot % 4096 = 0 THEN
            PERFORM pg_sleep(1 / 1000.0);  -- The last tick is used up.
        END IF;
        -- Rolling this block back frees the lock now instead of at commit. The sequence stays.
        RAISE SQLSTATE 'SF001';
    EXCEPTION WHEN SQLSTATE 'SF001' THEN
        NULL;
    END;
    RETURN ((slot / 4096) << 22) | ((slot % 4096) << 0) | 28672;
END
$$;
COMMENT ON FUNCTION "public"."snowflake_next_id"() IS 'django_snowflake format 1; worker 7; shard 0; time:41,worker:10,sequence:12;tick:1;epoch:1288834974657';
CREATE FUNCTION "public"."snowflake_created_at"(id bigint) RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$ SELECT (TIMESTAMP 'epoch' + ((id >> 22) * 1 + 1288834974657) * INTERVAL '1 millisecond') AT TIME ZONE 'UTC' $$;
CREATE FUNCTION "public"."snowflake_worker_id"(id bigint) RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$ SELECT (id >> 12) & 1023 $$;
CREATE FUNCTION "public"."snowflake_sequence"(id bigint) RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$ SELECT (id >> 0) & 4095 $$;
CREATE FUNCTION "public"."snowflake_shard"(id bigint) RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$ SELECT (id >> 0) & 0 $$;
