-- `record` and `history` are JSON. The other columns are derived from `record`, to be searched by.
CREATE TABLE transactions (
    chain TEXT NOT NULL,
    hash BYTEA NOT NULL,
    alias BYTEA,
    -- The sender, or the hash of a transaction that could not be decoded.
    lane BYTEA NOT NULL,
    nonce BIGINT NOT NULL,
    status TEXT NOT NULL,
    -- 1 if callers' reads must reflect it.
    own BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    -- Exactly one of these three is set: it waits for a block, waits for finality, or is finished.
    due_at BIGINT,
    settles_at BIGINT,
    finished_at BIGINT,
    record TEXT NOT NULL,
    history TEXT NOT NULL,
    PRIMARY KEY (hash, chain)
);
CREATE INDEX transactions_by_alias ON transactions (alias, chain) WHERE alias IS NOT NULL;
CREATE INDEX transactions_by_status ON transactions (chain, status, created_at, hash);
CREATE INDEX transactions_by_sender ON transactions (chain, status, lane, created_at, hash);
CREATE INDEX transactions_waiting_by_time ON transactions (chain, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX transactions_waiting_by_lane ON transactions (chain, lane, nonce) WHERE due_at IS NOT NULL;
CREATE INDEX transactions_settling_by_height ON transactions (chain, settles_at) WHERE settles_at IS NOT NULL;
CREATE INDEX transactions_settling_by_lane ON transactions (chain, lane, nonce) WHERE settles_at IS NOT NULL;
CREATE INDEX transactions_finished ON transactions (chain, finished_at) WHERE finished_at IS NOT NULL;

-- The signed bytes of unfinished transactions. Time leads the key so that inserts land together.
CREATE TABLE transaction_bytes (
    created_at BIGINT NOT NULL,
    hash BYTEA NOT NULL,
    chain TEXT NOT NULL,
    raw BYTEA NOT NULL,
    PRIMARY KEY (created_at, hash, chain)
);

-- `digest` is the hash of an idempotency key and its caller.
CREATE TABLE transaction_keys (
    digest BYTEA NOT NULL,
    chain TEXT NOT NULL,
    hash BYTEA NOT NULL,
    PRIMARY KEY (digest, chain, hash)
);
CREATE INDEX transaction_keys_by_hash ON transaction_keys (hash, chain);

-- Live transactions by sender. The row with an empty sender counts a whole chain's, and is the
-- lock that every write to that chain's transactions takes first.
CREATE TABLE transaction_counts (
    sender BYTEA NOT NULL,
    chain TEXT NOT NULL,
    live BIGINT NOT NULL,
    PRIMARY KEY (sender, chain)
);
