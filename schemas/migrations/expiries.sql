-- To format 3 of SQLite, and 2 of PostgreSQL.
CREATE TABLE expiries (
    space BIGINT NOT NULL,
    path  BLOB NOT NULL,
    until BIGINT NOT NULL,
    PRIMARY KEY (space, path)
) WITHOUT ROWID;
