-- To format 4 of SQLite, and 3 of PostgreSQL.
DELETE FROM pieces WHERE id IN (SELECT piece FROM staged);
DROP TABLE staged;
CREATE TABLE staged (
    id    INTEGER PRIMARY KEY,
    space BIGINT NOT NULL,
    piece BIGINT NOT NULL,
    bytes BIGINT NOT NULL
);

CREATE TABLE refcounts (
    piece   INTEGER PRIMARY KEY,
    space   BIGINT NOT NULL,
    sha256  BLOB,
    uses    BIGINT NOT NULL,
    patches BIGINT NOT NULL,
    depth   BIGINT NOT NULL
);
CREATE INDEX pieces_by_content ON refcounts (space, sha256) WHERE sha256 IS NOT NULL;

CREATE TABLE history_usage (
    agent   TEXT NOT NULL,
    account TEXT NOT NULL,
    bytes   BIGINT NOT NULL,
    PRIMARY KEY (agent, account)
) WITHOUT ROWID;

CREATE TABLE open_runs (
    agent  TEXT NOT NULL,
    run    TEXT NOT NULL,
    daemon TEXT NOT NULL,
    began  BIGINT NOT NULL,
    PRIMARY KEY (agent, run)
) WITHOUT ROWID;

CREATE INDEX versions_by_source ON versions (source) WHERE source IS NOT NULL;
ALTER TABLE pieces ADD COLUMN base BIGINT;
CREATE INDEX pieces_by_base ON pieces (base) WHERE base IS NOT NULL;
ALTER TABLE expiries ADD COLUMN number BIGINT NOT NULL DEFAULT 0;
ALTER TABLE garbage ADD COLUMN mark BIGINT NOT NULL DEFAULT 0;
ALTER TABLE blobs ADD COLUMN agent TEXT;
ALTER TABLE blobs ADD COLUMN account TEXT;
ALTER TABLE spaces ADD COLUMN stored BIGINT NOT NULL DEFAULT 0;
ALTER TABLE spaces ADD COLUMN inherited BIGINT NOT NULL DEFAULT 0;

UPDATE spaces SET stored =
    (SELECT COALESCE(SUM(length(data) + 64), 0) FROM chunks JOIN pieces ON pieces.id = piece
     WHERE inode >= spaces.id << 36 AND inode < (spaces.id + 1) << 36)
    + (SELECT COALESCE(SUM(256 + length(path) + CASE mode & 61440 WHEN 40960 THEN size ELSE 0 END), 0)
       FROM versions WHERE space = spaces.id);
UPDATE spaces SET inherited = stored - used WHERE stored > used;
