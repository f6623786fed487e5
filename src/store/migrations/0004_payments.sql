-- When a rejected transaction is next looked for on the chain. Null once the search has ended.
ALTER TABLE transactions ADD COLUMN recheck_at BIGINT;
CREATE INDEX transactions_to_recheck ON transactions (chain, recheck_at) WHERE recheck_at IS NOT NULL;

-- A dead letter that has an idempotency key keeps its place in the pending nonce.
UPDATE transactions SET own = 1 WHERE due_at IS NOT NULL AND status = 'dead_letter' AND EXISTS (
    SELECT 1 FROM transaction_keys WHERE transaction_keys.hash = transactions.hash
    AND transaction_keys.chain = transactions.chain
);

-- Unfinished records that do not yet name their key and their payment. The watcher completes them from their bytes.
CREATE TABLE transactions_to_upgrade (
    chain TEXT NOT NULL,
    hash BYTEA NOT NULL,
    PRIMARY KEY (chain, hash)
);
INSERT INTO transactions_to_upgrade SELECT chain, hash FROM transactions WHERE due_at IS NOT NULL;
INSERT INTO transactions_to_upgrade SELECT chain, hash FROM transactions WHERE settles_at IS NOT NULL;

-- Order is kept within a part of a queue. The status webhook has a part for each sender.
ALTER TABLE outbox ADD COLUMN part TEXT NOT NULL DEFAULT '';
DROP INDEX outbox_by_queue;
CREATE INDEX outbox_by_part ON outbox (queue, part, id);

-- 1 once a provider has shown a `finalized` block of this chain.
ALTER TABLE chains ADD COLUMN has_finalized_tag BIGINT NOT NULL DEFAULT 0;
