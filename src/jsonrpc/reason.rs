//! Why the gateway itself answered with an error. Callers read it in `data.reason`, so the names are fixed.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    // No provider gave an answer that could be served.
    NoProvider,
    Timeout,
    Behind,
    Reorg,
    BlocksUnavailable,
    LogsUnavailable,
    ProviderLimit,
    NotRepeated,
    Inconsistent,
    NoAgreement,

    // The gateway's own parts.
    StoreBusy,
    StoreDown,
    OpenFiles,
    NoEntropy,

    // Sends and their keys.
    NotSent,
    OutcomeUnknown,
    IdempotencyKeyUnsupported,
    IdempotencyKeyUsed,
    OnePaymentPerKey,
    PaymentStuck,
    PaymentNotMade,

    // Limits, each named by its config key.
    Budget,
    ClientTimeout,
    SendTimeout,
    MaxBatch,
    MaxBuffered,
    MaxConnections,
    MaxInFlight,
    MaxLogPieces,
    MaxQueued,
    MaxReplySize,
    MaxRequestSize,
    MaxSockets,
    #[serde(rename = "websocket.max_subscriptions")]
    MaxSubscriptionsOfSocket,
    #[serde(rename = "feed.max_subscriptions")]
    MaxSubscriptionsOfChain,
    #[serde(rename = "feed.max_filters")]
    MaxFilters,
    #[serde(rename = "chains.transactions.max_live")]
    MaxLiveOfChain,
    #[serde(rename = "chains.transactions.max_live_per_sender")]
    MaxLiveOfSender,
    #[serde(rename = "access.keys.max_live")]
    MaxLiveOfClient,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
