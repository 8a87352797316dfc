-- +goose Up
CREATE TABLE secret (
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    body   BLOB NOT NULL, -- sealed with the master key
    PRIMARY KEY (tenant, name)
) STRICT;

-- What waits for a person to reset it: manual breakers, suspensions, and canaries that were taken out.
CREATE TABLE stop (
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    body   BLOB NOT NULL,
    PRIMARY KEY (tenant, name)
) STRICT;

-- What has been used of the limits whose period is long.
CREATE TABLE counter (
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    body   BLOB NOT NULL,
    PRIMARY KEY (tenant, name)
) STRICT;
