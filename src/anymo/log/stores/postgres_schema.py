"""The formats of the schema `anymo` on PostgreSQL. A released step never changes: add another."""

# The SQLSTATEs that the functions raise.
BEHIND = "AY001"  # The server lacks the last event that the client saw.
OVERTAKEN = "AY002"  # An append did not get the sequence number that it expected.


STEPS = (
    """
CREATE SCHEMA IF NOT EXISTS anymo;
CREATE TABLE anymo.migrations (version integer PRIMARY KEY, applied timestamptz DEFAULT now());
CREATE TABLE anymo.events (
    workspace text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    stream text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    type text COLLATE "C" NOT NULL,
    time bigint NOT NULL,
    version integer NOT NULL,
    operator text COLLATE "C" NOT NULL,
    digest bytea NOT NULL,
    hash bytea NOT NULL,
    PRIMARY KEY (workspace, position),
    UNIQUE (workspace, stream, seq)
);
CREATE INDEX first_events ON anymo.events (workspace, operator, type, stream) WHERE seq = 0;
CREATE TABLE anymo.payloads (
    workspace text COLLATE "C", position bigint, erased_by bigint, salt bytea, body bytea,
    PRIMARY KEY (workspace, position)
);

CREATE FUNCTION anymo.refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE 'events are append-only, and a payload can only be erased'; END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON anymo.events
    EXECUTE FUNCTION anymo.refuse();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON anymo.payloads
    EXECUTE FUNCTION anymo.refuse();
CREATE TRIGGER only_erased BEFORE UPDATE ON anymo.payloads FOR EACH ROW
    WHEN ((new.workspace, new.position) != (old.workspace, old.position) OR new.salt IS NOT NULL
        OR new.body IS NOT NULL OR new.erased_by IS NULL)
    EXECUTE FUNCTION anymo.refuse();

CREATE FUNCTION anymo.require(_workspace text, _seen bigint, _hash bytea)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _seen > 0 AND _hash IS DISTINCT FROM
        (SELECT hash FROM anymo.events WHERE workspace = _workspace AND position = _seen)
    THEN RAISE SQLSTATE 'AY001'; END IF;
    RETURN true;
END $$;

-- Held until the commit is visible, so positions become visible in order.
CREATE FUNCTION anymo.lock(_workspace text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtextextended('anymo ' || _workspace, 0)) $$;

CREATE FUNCTION anymo.erase(_workspace text, _stream text, _by bigint, _first bigint, _last bigint)
RETURNS void LANGUAGE sql AS $$
    UPDATE anymo.payloads p SET salt = NULL, body = NULL, erased_by = _by FROM anymo.events e
    WHERE (p.workspace, p.position) = (e.workspace, e.position) AND e.workspace = _workspace
        AND stream = _stream AND seq BETWEEN _first AND _last AND e.position < _by
        AND type != 'content.erased' AND erased_by IS NULL $$;

-- One statement, so that no client can hold the lock across a slow or broken connection.
CREATE FUNCTION anymo.append(
    _workspace text, _seen bigint, _hash bytea, _stream text, _expected bigint, _operator text,
    _types text[], _times bigint[], _salts bytea[], _bodies bytea[], _erases bigint[],
    OUT before bigint, OUT first_seq bigint, OUT previous bytea
) LANGUAGE plpgsql AS $$
DECLARE
    _n integer := 0; _digest bytea := sha256(_salts[1] || _bodies[1]);
    _chained bytea; _draft record;
BEGIN
    PERFORM anymo.lock(_workspace);
    PERFORM anymo.require(_workspace, _seen, _hash);
    -- The salt is random, so this finds an earlier attempt whose answer was lost.
    SELECT position - 1, seq INTO before, first_seq FROM anymo.events
        WHERE workspace = _workspace AND position > _seen AND digest = _digest;
    IF FOUND THEN
        SELECT hash INTO previous FROM anymo.events
            WHERE workspace = _workspace AND position = before;
        RETURN;
    END IF;
    SELECT position, hash INTO before, previous FROM anymo.events
        WHERE workspace = _workspace ORDER BY position DESC LIMIT 1;
    SELECT seq + 1 INTO first_seq FROM anymo.events
        WHERE workspace = _workspace AND stream = _stream ORDER BY seq DESC LIMIT 1;
    before := coalesce(before, 0);
    first_seq := coalesce(first_seq, 0);
    IF _expected != first_seq THEN RAISE SQLSTATE 'AY002' USING MESSAGE = first_seq; END IF;
    _chained := coalesce(previous, decode(repeat('00', 32), 'hex'));
    FOR _draft IN SELECT * FROM unnest(_types, _times, _salts, _bodies) d (type, time, salt, body)
    LOOP
        _digest := sha256(_draft.salt || _draft.body);
        _chained := sha256(_chained || convert_to(concat_ws(
            chr(10), before + _n + 1, _stream, first_seq + _n, _draft.type, _draft.time,
            1, _operator, ''), 'UTF8') || _digest);
        INSERT INTO anymo.events VALUES (_workspace, before + _n + 1, _stream, first_seq + _n,
            _draft.type, _draft.time, 1, _operator, _digest, _chained);
        INSERT INTO anymo.payloads
            VALUES (_workspace, before + _n + 1, NULL, _draft.salt, _draft.body);
        _n := _n + 1;
    END LOOP;
    -- Threes: the draft's place from 1, and the first and last number that it erases.
    FOR i IN 1 .. cardinality(_erases) BY 3 LOOP
        PERFORM anymo.erase(
            _workspace, _stream, before + _erases[i], _erases[i + 1], _erases[i + 2]);
    END LOOP;
END $$;
""",
)
