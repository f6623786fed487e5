//! Transactions and their histories.
