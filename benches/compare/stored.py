"""SQLite stores that hold many confirmed transactions, cloned from one that Backstop wrote itself."""

import os
import sqlite3
from contextlib import closing

# load.lua derives the same hashes. They are spread over the index as real ones are.
CLONE = """
    WITH RECURSIVE serial(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM serial WHERE n < :count),
    clone AS (SELECT n, printf('%08x%056x', n * 2654435761 % 4294967296, 0) AS hash,
                     printf('%040x', n % 1000) AS sender, n / 1000 AS nonce FROM serial)
    INSERT INTO transactions (chain, hash, lane, nonce, status, own, created_at, finished_at, record, history)
    SELECT :chain, from_hex(hash), from_hex(sender), nonce, 'confirmed', 0, :now - :count + n, :now - :count + n,
           json_set(:record, '$.hash', '0x' || hash, '$.status', 'confirmed',
                    '$.origin.from', '0x' || sender, '$.origin.nonce', nonce),
           :history
    FROM clone
"""

FORGET_UNFINISHED = """
    DELETE FROM transactions WHERE due_at IS NOT NULL;
    DELETE FROM transaction_bytes;
    DELETE FROM transaction_counts;
    DELETE FROM leases;
"""


def fill(path, count):
    with closing(sqlite3.connect(path)) as store, store:
        store.row_factory = sqlite3.Row
        store.create_function("from_hex", 1, bytes.fromhex)
        store.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000")
        model = store.execute("SELECT chain, created_at AS now, record, history FROM transactions WHERE own").fetchone()
        store.execute(CLONE, {**model, "count": count})
    os.sync()


def reset(path):
    """Removes what an earlier run sent, which the watcher would go on following."""
    with closing(sqlite3.connect(path)) as store:
        store.executescript(FORGET_UNFINISHED)
