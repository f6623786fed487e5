//! Unmodified Ethereum clients against the gateway.
