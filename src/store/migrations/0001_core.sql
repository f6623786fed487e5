-- Times are milliseconds since the Unix epoch.

-- One row per running process, rewritten to learn whether the store takes writes.
CREATE TABLE probes (
    replica TEXT PRIMARY KEY,
    probed_at BIGINT NOT NULL,
    ballast BYTEA NOT NULL
);

CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE chains (
    name TEXT PRIMARY KEY,
    chain_id BIGINT NOT NULL
);

CREATE TABLE provider_usage (
    chain TEXT NOT NULL,
    provider TEXT NOT NULL,
    period TEXT NOT NULL,
    units BIGINT NOT NULL,
    PRIMARY KEY (chain, provider, period)
);

CREATE TABLE outbox (
    id BIGSERIAL PRIMARY KEY,
    queue TEXT NOT NULL,
    body TEXT NOT NULL,
    queued_at BIGINT NOT NULL
);
CREATE INDEX outbox_by_queue ON outbox (queue, id);
CREATE INDEX outbox_by_age ON outbox (queued_at);

-- Alerts that are firing. `incident` names what is wrong, and `alert` is the JSON that was sent.
CREATE TABLE alerts (
    id BIGSERIAL PRIMARY KEY,
    incident TEXT NOT NULL UNIQUE,
    alert TEXT NOT NULL,
    -- 1: it lasts only while it has a hold. 0: it lasts until it is closed.
    needs_hold BIGINT NOT NULL
);
CREATE INDEX alerts_by_need ON alerts (needs_hold);

-- The receivers' queues that have been told what is firing.
CREATE TABLE alert_queues (
    queue TEXT PRIMARY KEY
);

CREATE TABLE alert_holds (
    incident TEXT NOT NULL,
    holder TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (incident, holder)
);
