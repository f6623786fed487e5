//! Alerts, stores, replicas and deployment files.
