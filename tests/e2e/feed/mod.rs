//! Subscriptions and filters.
