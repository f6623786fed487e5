//! The program as its operator meets it: commands, config, limits, logs and metrics.
