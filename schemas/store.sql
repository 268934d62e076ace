-- The store: every agent's memory, pad and history.
-- Times are nanoseconds since 1970 (UTC). File names are bytes.

-- A space is one writable tree: 'memory/<agent>', 'pad/<agent>' or 'shared/<name>'.
CREATE TABLE spaces (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    -- Inodes are numbered from id * 2^36, which is the space's root folder. No number is reused.
    last_inode BIGINT NOT NULL,
    -- What counts towards its quota: the size of each inode that has a name, and 4096 for each
    -- name and for the root.
    used       BIGINT NOT NULL DEFAULT 0,
    -- What it takes with its past: its pieces, 64 for each chunk, and for each version 256, its
    -- path and a symlink's target.
    stored     BIGINT NOT NULL DEFAULT 0,
    -- How much of that past is from before it had a bound, and so is allowed on top of it.
    inherited  BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE inodes (
    id        INTEGER PRIMARY KEY,
    -- The type and permission bits, as in st_mode.
    mode      BIGINT NOT NULL,
    -- NULL stands for whoever mounts the view.
    uid       BIGINT,
    gid       BIGINT,
    -- 1 for folders that ctxfs made, which every user of a mount may write.
    communal  BIGINT NOT NULL,
    device    BIGINT NOT NULL,
    links     BIGINT NOT NULL,
    size      BIGINT NOT NULL,
    -- Counts the changes of content. `rewritten` is the last that was not an append.
    revision  BIGINT NOT NULL,
    rewritten BIGINT NOT NULL,
    accessed  BIGINT NOT NULL,
    modified  BIGINT NOT NULL,
    changed   BIGINT NOT NULL,
    -- When it was last used, which programs cannot set. The pad expires by it.
    touched   BIGINT NOT NULL,
    -- Where a symlink points.
    target    BLOB,
    -- Of the runs that wrote it: 1 for untrusted and 2 for private. 4 and 8 say the same of its name.
    marks     BIGINT NOT NULL DEFAULT 0,
    -- Empty, or as JSON the files that its front matter cites, each with its hash at the save.
    sources   TEXT NOT NULL DEFAULT '',
    -- When a fact retires by itself.
    expires   BIGINT
);

CREATE TABLE entries (
    folder BIGINT NOT NULL,
    name   BLOB NOT NULL,
    inode  BIGINT NOT NULL,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;
CREATE INDEX entries_by_inode ON entries (inode);

-- Who made a symlink. The row goes when another agent moves the link or a folder above it.
CREATE TABLE link_authors (
    inode INTEGER PRIMARY KEY,
    agent TEXT NOT NULL
);

-- Content, in pieces of at most 64 KiB. One that has a `base` is a patch to that piece: its length,
-- and then runs of an offset, a length and bytes. Each number is 4 bytes, big-endian. Only old
-- versions have patches.
CREATE TABLE pieces (
    id   INTEGER PRIMARY KEY,
    data BLOB NOT NULL,
    base BIGINT
);
CREATE INDEX pieces_by_base ON pieces (base) WHERE base IS NOT NULL;

-- The pieces that can be shared within their space. Any other has exactly one use.
CREATE TABLE refcounts (
    piece   INTEGER PRIMARY KEY,
    space   BIGINT NOT NULL,
    -- Of its content. NULL once it is a patch.
    sha256  BLOB,
    -- The rows of `chunks` and `staged` that name it.
    uses    BIGINT NOT NULL,
    -- The pieces whose base it is, and the longest chain of them that there has been.
    patches BIGINT NOT NULL,
    depth   BIGINT NOT NULL
);
CREATE INDEX pieces_by_content ON refcounts (space, sha256) WHERE sha256 IS NOT NULL;

-- Revision r of a file holds, at byte slot * 65536, the piece with born <= r < died
-- (died is NULL while the piece is current). Bytes that no piece holds are zeros, and bytes
-- beyond that revision's size do not count, since appending extends a piece in place.
CREATE TABLE chunks (
    inode BIGINT NOT NULL,
    slot  BIGINT NOT NULL,
    born  BIGINT NOT NULL,
    died  BIGINT,
    piece BIGINT NOT NULL,
    PRIMARY KEY (inode, slot, born)
) WITHOUT ROWID;

-- What each path of a memory or shared space held, from `saved` until `ended` (NULL while it does).
-- The inode, and the chunks of that revision, stay for as long as a version names them.
CREATE TABLE versions (
    space    BIGINT NOT NULL,
    -- Within the space, with '/' between names.
    path     BLOB NOT NULL,
    number   BIGINT NOT NULL,
    inode    BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    size     BIGINT NOT NULL,
    mode     BIGINT NOT NULL,
    agent    TEXT NOT NULL,
    run      TEXT,
    -- Stands for the open file that wrote it, first at `began`. Its further writes amend the row.
    save     BIGINT,
    began    BIGINT NOT NULL,
    saved    BIGINT NOT NULL,
    ended    BIGINT,
    -- The inode whose content `restore` copied here.
    source   BIGINT,
    marks    BIGINT NOT NULL DEFAULT 0,
    sources  TEXT NOT NULL DEFAULT '',
    expires  BIGINT,
    -- The file's modification time, and who wrote the text if `agent` only brought it back.
    modified BIGINT,
    author   TEXT,
    PRIMARY KEY (space, path, number)
) WITHOUT ROWID;
CREATE INDEX versions_by_inode ON versions (inode, revision);
CREATE INDEX versions_by_source ON versions (source) WHERE source IS NOT NULL;
CREATE INDEX versions_by_expiry ON versions (expires) WHERE expires IS NOT NULL AND ended IS NULL;

-- Retention has removed versions of `path` that lasted until `until`, so what it held before then
-- is not known. The empty path stands for the whole space. `number` is that of the last to end.
CREATE TABLE expiries (
    space  BIGINT NOT NULL,
    path   BLOB NOT NULL,
    until  BIGINT NOT NULL,
    number BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (space, path)
) WITHOUT ROWID;

-- Pieces of large writes that are not saved yet. What a crash leaves here is freed at the next start.
CREATE TABLE staged (
    id    INTEGER PRIMARY KEY,
    space BIGINT NOT NULL,
    piece BIGINT NOT NULL,
    -- What it added to the store, which `spaces.stored` does not count yet.
    bytes BIGINT NOT NULL
);

-- Inodes that lost chunks or their last name, up to the given revision, and are yet to be swept.
CREATE TABLE garbage (
    inode    INTEGER PRIMARY KEY,
    revision BIGINT NOT NULL,
    -- Changes with each loss, so that a sweep can tell whether it has seen them all.
    mark     BIGINT NOT NULL DEFAULT 0
);

-- history/<agent>/<day>.jsonl holds `line` and a newline at byte `start`.
CREATE TABLE records (
    agent TEXT NOT NULL,
    day   TEXT NOT NULL,
    start BIGINT NOT NULL,
    seq   BIGINT NOT NULL,
    -- The SHA-256 of `line` as it was written, which the next record holds as `prev`.
    hash  BLOB NOT NULL,
    line  TEXT NOT NULL,
    PRIMARY KEY (agent, day, start)
) WITHOUT ROWID;

-- Days that have moved from `records` to archive/<agent>/<day>.jsonl.gz in the data folder,
-- each with the `seq` and `hash` of its last record.
CREATE TABLE archives (
    agent TEXT NOT NULL,
    day   TEXT NOT NULL,
    seq   BIGINT NOT NULL,
    hash  BLOB NOT NULL,
    PRIMARY KEY (agent, day)
) WITHOUT ROWID;

-- Arguments and outputs that records name by hash. `data` is empty once `dropped` is 1.
CREATE TABLE blobs (
    sha256  TEXT PRIMARY KEY,
    dropped BIGINT NOT NULL,
    data    BLOB NOT NULL,
    -- The row of `history_usage` that counts it, if any does.
    agent   TEXT,
    account TEXT
);

-- What counts towards an agent's bounds: its 'blobs', and the arguments of its 'refusals'.
CREATE TABLE history_usage (
    agent   TEXT NOT NULL,
    account TEXT NOT NULL,
    bytes   BIGINT NOT NULL,
    PRIMARY KEY (agent, account)
) WITHOUT ROWID;

-- `call` records that have no `result` yet. `daemon` names one life of one daemon.
CREATE TABLE open_calls (
    agent  TEXT NOT NULL,
    seq    BIGINT NOT NULL,
    daemon TEXT NOT NULL,
    run    TEXT,
    path   TEXT NOT NULL,
    PRIMARY KEY (agent, seq)
) WITHOUT ROWID;

-- The same for runs that have no `end` record yet.
CREATE TABLE open_runs (
    agent  TEXT NOT NULL,
    run    TEXT NOT NULL,
    daemon TEXT NOT NULL,
    began  BIGINT NOT NULL,
    PRIMARY KEY (agent, run)
) WITHOUT ROWID;

-- The person's queue. Closed rows lose their texts but stay, so that no id is used twice.
CREATE TABLE questions (
    id       INTEGER PRIMARY KEY,
    agent    TEXT NOT NULL,
    path     TEXT NOT NULL,
    -- JSON; NULL once the question is closed.
    question TEXT,
    -- A hash of the call, by which the identical call finds the question again.
    identity TEXT,
    asked    BIGINT NOT NULL,
    expires  BIGINT NOT NULL,
    -- JSON; NULL until a person has decided.
    verdict  TEXT,
    -- The run that asked last, and its status line.
    run      TEXT,
    status   TEXT,
    -- JSON, for a call that is held: what it takes to send it without its caller.
    call     TEXT,
    -- The daemon that is doing so, and afterwards what the call printed.
    sender   TEXT,
    output   BLOB,
    -- Signs its link and its code. `wrong` counts the codes that were not that.
    secret   TEXT,
    wrong    BIGINT,
    -- Those of the runs that asked.
    marks    BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX open_questions ON questions (agent, identity) WHERE question IS NOT NULL;

-- The calls that count towards a limit's cap, until `expires`. `tally` names the cap and its scope.
-- That a person has denied or sent one very call is kept here too, for a week.
CREATE TABLE tallies (
    agent   TEXT NOT NULL,
    tally   TEXT NOT NULL,
    expires BIGINT NOT NULL,
    calls   BIGINT NOT NULL,
    PRIMARY KEY (agent, tally, expires)
) WITHOUT ROWID;

-- Approvals that also let the agent's other calls of the action go. `id` is their question's, and
-- `rules` is a JSON list of those that held it.
CREATE TABLE standing (
    id      INTEGER PRIMARY KEY,
    agent   TEXT NOT NULL,
    path    TEXT NOT NULL,
    until   BIGINT NOT NULL,
    decider TEXT NOT NULL,
    rules   TEXT NOT NULL
);

-- The bearer tokens of `ctxfs serve`, by the SHA-256 of their text.
CREATE TABLE tokens (
    name    TEXT PRIMARY KEY,
    agent   TEXT NOT NULL,
    hash    TEXT NOT NULL UNIQUE,
    created BIGINT NOT NULL
);

-- The run that each name of `exec --session` stands for, and where its records begin.
CREATE TABLE sessions (
    agent TEXT NOT NULL,
    name  TEXT NOT NULL,
    run   TEXT NOT NULL,
    began BIGINT NOT NULL,
    day   TEXT NOT NULL,
    start BIGINT NOT NULL,
    PRIMARY KEY (agent, name)
) WITHOUT ROWID;

-- The marks that outlast a run, and when the first was got. `scope` is 'history', 'lines', or
-- 'conversation' and a name.
CREATE TABLE marks (
    agent TEXT NOT NULL,
    scope TEXT NOT NULL,
    marks BIGINT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (agent, scope)
) WITHOUT ROWID;

-- The next three tables are an index, made from the records. This says how far each chain is read,
-- and how many of its archived days could not be.
CREATE TABLE indexed (
    agent  TEXT PRIMARY KEY,
    day    TEXT NOT NULL,
    start  BIGINT NOT NULL,
    unread BIGINT NOT NULL
);

-- `facts` is JSON. The other figures repeat some of it, to select by. `cost` is in millionths.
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
    -- Where its last record lies.
    last_day   TEXT NOT NULL,
    last_start BIGINT NOT NULL,
    undone_by  TEXT,
    -- When that was, in milliseconds; 0 if something was left alone.
    undone_at  BIGINT,
    facts      TEXT NOT NULL,
    -- Its task, or else its command.
    task       TEXT NOT NULL
);
CREATE INDEX runs_by_time ON runs (began, run);

-- A run's records that a person would look at first. `place` counts all its records, from 1.
CREATE TABLE steps (
    run   TEXT NOT NULL,
    place BIGINT NOT NULL,
    class TEXT NOT NULL,
    -- The record's own, but for a result, which has its call's.
    seq   BIGINT NOT NULL,
    day   TEXT NOT NULL,
    start BIGINT NOT NULL,
    PRIMARY KEY (run, place)
) WITHOUT ROWID;
CREATE INDEX steps_by_class ON steps (run, class, seq);
