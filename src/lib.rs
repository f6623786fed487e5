//! Backstop, an Ethereum JSON-RPC failover gateway.
