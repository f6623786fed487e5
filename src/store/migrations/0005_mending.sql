-- When the wait began after which an unmined transaction is diagnosed. Null for one that needs no diagnosis.
ALTER TABLE transactions ADD COLUMN waiting_since BIGINT;
CREATE INDEX transactions_to_diagnose ON transactions (chain, waiting_since) WHERE waiting_since IS NOT NULL;

-- The name of the client key that brought it.
ALTER TABLE transactions ADD COLUMN client TEXT;
CREATE INDEX transactions_by_client ON transactions (chain, status, client, created_at, hash) WHERE client IS NOT NULL;
CREATE INDEX transactions_by_nonce ON transactions (chain, nonce, created_at, hash);

-- The signed bytes of a fee ladder's higher rungs. `ladder` is the hash of its first, and they go when that is finished.
CREATE TABLE transaction_rungs (
    ladder BYTEA NOT NULL,
    chain TEXT NOT NULL,
    hash BYTEA NOT NULL,
    raw BYTEA NOT NULL,
    PRIMARY KEY (ladder, chain, hash)
);
