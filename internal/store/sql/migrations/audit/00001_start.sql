-- +goose Up
-- One row a call: what it can be found by, and where its latest record is in the journal.
CREATE TABLE entry (
    id      INTEGER PRIMARY KEY,
    tenant  TEXT NOT NULL,
    owner   TEXT NOT NULL,
    tool    TEXT NOT NULL,
    outcome TEXT NOT NULL,
    trace   TEXT,             -- only a caller's own; the gateway's trace ids begin with the id
    place   INTEGER NOT NULL
) STRICT;

CREATE INDEX entry_owner ON entry (tenant, owner);
CREATE INDEX entry_tool ON entry (tenant, tool);
CREATE INDEX entry_outcome ON entry (tenant, outcome) WHERE outcome <> 'ok';
CREATE INDEX entry_trace ON entry (tenant, trace) WHERE trace IS NOT NULL;

CREATE TABLE progress (place INTEGER NOT NULL) STRICT;
INSERT INTO progress VALUES (0);
