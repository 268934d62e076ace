-- To format 5 of SQLite, and 4 of PostgreSQL.
ALTER TABLE questions ADD COLUMN run TEXT;
ALTER TABLE questions ADD COLUMN status TEXT;
ALTER TABLE questions ADD COLUMN call TEXT;
ALTER TABLE questions ADD COLUMN sender TEXT;
ALTER TABLE questions ADD COLUMN output BLOB;
ALTER TABLE questions ADD COLUMN secret TEXT;
ALTER TABLE questions ADD COLUMN wrong BIGINT;
UPDATE questions SET verdict = '{"denied":null}' WHERE verdict = '"denied"';

CREATE TABLE standing (
    id      INTEGER PRIMARY KEY,
    agent   TEXT NOT NULL,
    path    TEXT NOT NULL,
    until   BIGINT NOT NULL,
    decider TEXT NOT NULL,
    rules   TEXT NOT NULL
);

CREATE TABLE tokens (
    name    TEXT PRIMARY KEY,
    agent   TEXT NOT NULL,
    hash    TEXT NOT NULL UNIQUE,
    created BIGINT NOT NULL
);

CREATE TABLE sessions (
    agent TEXT NOT NULL,
    name  TEXT NOT NULL,
    run   TEXT NOT NULL,
    began BIGINT NOT NULL,
    day   TEXT NOT NULL,
    start BIGINT NOT NULL,
    PRIMARY KEY (agent, name)
) WITHOUT ROWID;

CREATE TABLE indexed (
    agent  TEXT PRIMARY KEY,
    day    TEXT NOT NULL,
    start  BIGINT NOT NULL,
    unread BIGINT NOT NULL
);

CREATE TABLE runs (
    run        TEXT PRIMARY KEY,
    agent      TEXT NOT NULL,
    began      BIGINT NOT NULL,
    is_after   BIGINT NOT NULL,
    outcome    TEXT NOT NULL,
    ms         BIGINT NOT NULL,
    calls      BIGINT NOT NULL,
    writes     BIGINT NOT NULL,
    failures   BIGINT NOT NULL,
    tokens     BIGINT NOT NULL,
    cost       BIGINT NOT NULL,
    last_day   TEXT NOT NULL,
    last_start BIGINT NOT NULL,
    undone_by  TEXT,
    undone_at  BIGINT,
    facts      TEXT NOT NULL,
    task       TEXT NOT NULL
);
CREATE INDEX runs_by_time ON runs (began, run);

CREATE TABLE steps (
    run   TEXT NOT NULL,
    place BIGINT NOT NULL,
    class TEXT NOT NULL,
    seq   BIGINT NOT NULL,
    day   TEXT NOT NULL,
    start BIGINT NOT NULL,
    PRIMARY KEY (run, place)
) WITHOUT ROWID;
CREATE INDEX steps_by_class ON steps (run, class, seq);
