-- What a store on PostgreSQL has besides the tables of store.sql. All lie in the schema `ctxfs`.
-- Those tables get PostgreSQL's types: BYTEA for BLOB, the collation "C" for TEXT, and an identity
-- column for INTEGER PRIMARY KEY.
--
-- `daemon` names one life of one daemon. It is alive while a session holds its advisory lock.

CREATE TABLE format (
    version BIGINT NOT NULL
);

-- Each append rewrites a piece, which compressing would make several times dearer.
ALTER TABLE pieces ALTER COLUMN data SET STORAGE EXTERNAL;

-- Each connection sets `ctxfs.daemon`.
ALTER TABLE staged ADD COLUMN daemon TEXT NOT NULL DEFAULT current_setting('ctxfs.daemon');

-- The last commit of each connection, by which a daemon learns the fate of one that got no answer.
CREATE TABLE receipts (
    link   BIGINT PRIMARY KEY,
    serial BIGINT NOT NULL,
    made   TIMESTAMPTZ NOT NULL
);

-- The file locks that each daemon has granted. `family` is 0 for flock and 1 for byte ranges.
CREATE TABLE locks (
    inode      BIGINT NOT NULL,
    daemon     TEXT NOT NULL,
    family     BIGINT NOT NULL,
    first_byte BIGINT NOT NULL,
    last_byte  BIGINT NOT NULL,
    exclusive  BIGINT NOT NULL,
    PRIMARY KEY (inode, daemon, family, first_byte, last_byte, exclusive)
);

-- The revisions that each daemon has open, which no sweeper frees.
CREATE TABLE pins (
    inode    BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    daemon   TEXT NOT NULL,
    PRIMARY KEY (inode, revision, daemon)
);
CREATE INDEX pins_by_daemon ON pins (daemon);

-- Revisions of the inode below this one may have lost chunks, unless a pin or a version names them.
CREATE TABLE swept (
    inode    BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL
);
