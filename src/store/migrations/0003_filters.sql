CREATE TABLE filters (
    id TEXT PRIMARY KEY,
    chain TEXT NOT NULL,
    -- The JSON that eth_newFilter was given. Null for a block filter.
    criteria TEXT,
    -- The hashes of the last blocks that the filter passed, from the height `trail_start` on.
    trail_start BIGINT NOT NULL,
    trail BYTEA NOT NULL,
    version BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX filters_by_expiry ON filters (chain, expires_at);

-- The logs handed out for blocks on a filter's trail, as a JSON array. Providers forget a reorged block's logs.
CREATE TABLE filter_logs (
    filter_id TEXT NOT NULL REFERENCES filters (id) ON DELETE CASCADE,
    block_number BIGINT NOT NULL,
    logs TEXT NOT NULL,
    PRIMARY KEY (filter_id, block_number)
);
