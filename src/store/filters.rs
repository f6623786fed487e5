//! Polling filters.
