-- To format 6 of SQLite, and 5 of PostgreSQL.

ALTER TABLE inodes ADD COLUMN marks BIGINT NOT NULL DEFAULT 0;
ALTER TABLE versions ADD COLUMN marks BIGINT NOT NULL DEFAULT 0;
ALTER TABLE questions ADD COLUMN marks BIGINT NOT NULL DEFAULT 0;

CREATE TABLE marks (
    agent TEXT NOT NULL,
    scope TEXT NOT NULL,
    marks BIGINT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (agent, scope)
) WITHOUT ROWID;

-- A history from before marks may quote any tool's result.
INSERT INTO marks SELECT agent, 'history', 1, 0 FROM records GROUP BY agent;

ALTER TABLE inodes ADD COLUMN sources TEXT NOT NULL DEFAULT '';
ALTER TABLE inodes ADD COLUMN expires BIGINT;
ALTER TABLE versions ADD COLUMN sources TEXT NOT NULL DEFAULT '';
ALTER TABLE versions ADD COLUMN expires BIGINT;
CREATE INDEX versions_by_expiry ON versions (expires) WHERE expires IS NOT NULL AND ended IS NULL;

ALTER TABLE versions ADD COLUMN modified BIGINT;
ALTER TABLE versions ADD COLUMN author TEXT;
