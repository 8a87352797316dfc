-- +goose Up
CREATE TABLE sighting (
    tenant TEXT NOT NULL,
    owner  TEXT NOT NULL,
    label  TEXT NOT NULL,
    time   INTEGER NOT NULL,
    PRIMARY KEY (tenant, owner, label)
) STRICT;

CREATE TABLE pin (
    tenant TEXT NOT NULL,
    server TEXT NOT NULL,
    body   BLOB NOT NULL,
    PRIMARY KEY (tenant, server)
) STRICT;

-- An approval's row goes when it is spent or expires. The audit log keeps its history.
CREATE TABLE approval (
    tenant    TEXT NOT NULL,
    id        TEXT NOT NULL,
    owner     TEXT NOT NULL,
    tool      TEXT NOT NULL,
    digest    BLOB NOT NULL, -- of the tool and its arguments
    arguments BLOB NOT NULL,
    rule      TEXT NOT NULL,
    needs     TEXT NOT NULL, -- JSON
    approvers TEXT NOT NULL, -- JSON
    state     TEXT NOT NULL,
    rejecter  TEXT NOT NULL,
    reason    TEXT NOT NULL,
    created   INTEGER NOT NULL,
    expires   INTEGER NOT NULL,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, owner, digest)
) STRICT;
