-- +goose Up
-- For a minted key, its roles and attributes as JSON.
ALTER TABLE api_key ADD COLUMN minted BLOB;

-- Every version of each tenant's own document. The latest is in force.
CREATE TABLE document (
    tenant  TEXT NOT NULL,
    version INTEGER NOT NULL,
    author  TEXT NOT NULL,
    time    INTEGER NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (tenant, version)
) STRICT;

-- Users' tokens and keys for servers, and the gateway's registrations as an OAuth client.
CREATE TABLE credential (
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    body   BLOB NOT NULL, -- sealed with the master key
    PRIMARY KEY (tenant, name)
) STRICT;
