-- What the store holds ------------------------------------------------------------------------------------------

-- `record` is the JSON of one procedure, with its media as absolute URLs.
-- `origin` is the URL of the page or file that it came from; reading that again replaces it.
-- SQLite has no checksums of its own: `checksum` is the first 64 bits of the SHA-256 of `record`.
CREATE TABLE procedures (
    collection TEXT NOT NULL,
    id         TEXT NOT NULL,
    origin     TEXT NOT NULL,
    record     TEXT NOT NULL,
    checksum   INTEGER NOT NULL,
    PRIMARY KEY (collection, id)
) STRICT;
CREATE INDEX procedures_by_origin ON procedures (origin);

-- Records of imported files that could not be read. `place` is such as "line 12".
CREATE TABLE rejected_records (
    collection TEXT NOT NULL,
    origin     TEXT NOT NULL,
    place      TEXT NOT NULL,
    cause      TEXT NOT NULL
) STRICT;
CREATE INDEX rejected_records_by_origin ON rejected_records (origin);

-- Clips and pictures at hand: in blobs/ under their SHA-256, or else at their file URL.
-- `checksum` is that of `url` followed by `sha256`.
CREATE TABLE media (
    url      TEXT PRIMARY KEY,
    sha256   TEXT NOT NULL,
    is_blob  INTEGER NOT NULL,
    checksum INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The crawl -----------------------------------------------------------------------------------------------------

-- An address that the user started from, with the choices that apply to all that it leads to.
CREATE TABLE seeds (
    id         INTEGER PRIMARY KEY,
    url        TEXT NOT NULL UNIQUE,
    collection TEXT,
    category   TEXT
) STRICT;

-- Every address ever queued. `host` includes a port that is not the default.
-- `suspect` marks a failure that may be the whole site's rather than this address's; `put_back` counts how often
-- such a failure was undone. `fetched_at` is in Unix seconds.
CREATE TABLE frontier (
    id            INTEGER PRIMARY KEY,
    url           TEXT NOT NULL UNIQUE,
    host          TEXT NOT NULL,
    kind          TEXT NOT NULL CHECK (kind IN ('media', 'page')),
    seed          INTEGER REFERENCES seeds,
    depth         INTEGER NOT NULL DEFAULT 0,
    state         TEXT NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'done', 'failed', 'skipped')),
    reason        TEXT,
    suspect       TEXT CHECK (suspect IN ('unreachable', 'unreadable')),
    put_back      INTEGER NOT NULL DEFAULT 0,
    fetched_at    INTEGER,
    etag          TEXT,
    last_modified TEXT
) STRICT;
CREATE INDEX frontier_waiting ON frontier (host, put_back, kind, id) WHERE state = 'waiting';
CREATE INDEX frontier_suspects ON frontier (host, kind) WHERE suspect IS NOT NULL;

-- Fetched pages, compressed with zstd, under the address that answered after any redirects.
CREATE TABLE pages (
    url        TEXT PRIMARY KEY,
    fetched_at INTEGER NOT NULL,
    revision   INTEGER,
    body       BLOB NOT NULL
) STRICT;

-- The pace last used for each host in seconds, and when in Unix seconds it may next be asked.
CREATE TABLE paces (
    host       TEXT PRIMARY KEY,
    delay      REAL NOT NULL,
    not_before REAL NOT NULL
) STRICT, WITHOUT ROWID;

-- Hosts that the user named, which may be private or loopback addresses.
CREATE TABLE named_hosts (host TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Sites for which the user has declared written permission, and when in Unix seconds.
CREATE TABLE permissions (site TEXT PRIMARY KEY, declared_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
