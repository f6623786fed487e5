//! Reads: failover, the JSON-RPC protocol, limits and freshness.
