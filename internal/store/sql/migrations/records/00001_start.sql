-- +goose Up
CREATE TABLE api_key (
    tenant  TEXT NOT NULL,
    id      TEXT NOT NULL,
    hash    BLOB NOT NULL UNIQUE,
    owner   TEXT NOT NULL,
    name    TEXT NOT NULL,
    created INTEGER NOT NULL, -- times are Unix microseconds, and 0 for never
    expires INTEGER NOT NULL,
    revoked INTEGER NOT NULL,
    PRIMARY KEY (tenant, id)
) STRICT;

CREATE TABLE catalog (
    tenant      TEXT NOT NULL,
    server      TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    body        BLOB NOT NULL,
    PRIMARY KEY (tenant, server)
) STRICT;

CREATE TABLE server_use (
    tenant   TEXT NOT NULL,
    server   TEXT NOT NULL,
    owner    TEXT NOT NULL,
    instance TEXT NOT NULL,
    time     INTEGER NOT NULL,
    PRIMARY KEY (tenant, server, owner, instance)
) STRICT;
