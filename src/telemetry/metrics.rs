//! Every metric, with its labels. Label values are bounded: a method outside the table is `other`.

macro_rules! declare {
    ($($describe:ident $constant:ident = $name:literal: $help:literal;)*) => {
        $(#[doc = $help] pub const $constant: &str = $name;)*

        pub(super) fn describe() {
            $(metrics::$describe!($constant, $help);)*
        }
    };
}

declare! {
    describe_counter REQUESTS = "backstop_requests_total":
        "Calls answered, by chain, method and outcome (result, error or unavailable).";
    describe_histogram REQUEST_DURATION = "backstop_request_duration_seconds":
        "Time to answer a call or a batch, by chain.";
    describe_gauge REQUESTS_IN_FLIGHT = "backstop_requests_in_flight":
        "Calls being answered.";
    describe_counter REFUSALS = "backstop_refusals_total":
        "Requests turned away by a limit, by reason: the limit's config key.";
    describe_counter CACHE_HITS = "backstop_cache_hits_total":
        "Calls answered from the cache, by chain.";
    describe_counter COALESCED = "backstop_coalesced_total":
        "Calls that shared the answer of an identical one, by chain.";
    describe_counter HEDGES = "backstop_hedges_total":
        "Attempts started because another was slow, by chain.";
    describe_counter STALE = "backstop_stale_replies_total":
        "Answers from a provider that lacked a block already shown, by chain.";
    describe_counter WRONG_ANSWERS = "backstop_wrong_answers_total":
        "Answers that failed a check or were overruled, and that count against their provider, by chain and provider.";
    describe_counter OUTVOTED = "backstop_outvoted_total":
        "Answers that differed from the one that providers agreed on, by chain and provider.";
    describe_counter NO_AGREEMENT = "backstop_no_agreement_total":
        "Reads on which too few providers agreed, by chain.";
    describe_gauge CHAIN_UP = "backstop_chain_up":
        "1 while a chain has a provider that can serve, by chain.";
    describe_gauge CHAIN_HEAD = "backstop_chain_head_block":
        "The highest credible block, by chain.";
    describe_counter ATTEMPTS = "backstop_attempts_total":
        "Calls made to providers, polls included, by chain, provider and verdict.";
    describe_histogram ATTEMPT_DURATION = "backstop_attempt_duration_seconds":
        "Time that a provider took over a request, by chain and provider.";
    describe_counter PROVIDER_CALLS = "backstop_provider_calls_total":
        "Calls made to providers, by chain, provider, method and origin (caller or poll).";
    describe_counter PROVIDER_UNITS = "backstop_provider_units_total":
        "Compute units spent, by chain, provider, method and origin (caller or poll).";
    describe_gauge PROVIDER_BUDGET_USED = "backstop_provider_budget_used_ratio":
        "Share of a provider's budget spent in this period, by chain and provider.";
    describe_counter ACCOUNT_UNITS = "backstop_account_units_total":
        "Compute units spent over all chains, by account.";
    describe_counter CLIENT_PROVIDER_CALLS = "backstop_client_provider_calls_total":
        "Provider calls that a client caused, by chain, client and method.";
    describe_counter CLIENT_UNITS = "backstop_client_units_total":
        "Compute units that a client caused, by chain, client and method.";
    describe_counter UNITS_SAVED = "backstop_units_saved_total":
        "What calls that were cached or shared would have cost, by chain, client and method.";
    describe_gauge BUDGET_USED = "backstop_budget_used_ratio":
        "Share of a budget spent in this period, by account, by client, or by chain and provider.";
    describe_gauge BUDGET_RUNS_OUT = "backstop_budget_runs_out_seconds":
        "Time until reads have spent a budget at the last hour's pace. Absent if it lasts until it renews.";
    describe_gauge PROVIDER_STATE = "backstop_provider_state":
        "1 for the state that a provider is in and 0 for the others, by chain, provider and state.";
    describe_gauge PROVIDER_LAG = "backstop_provider_lag_blocks":
        "How far a provider was behind when last polled, by chain and provider.";
    describe_counter RELOADS = "backstop_reloads_total":
        "Config reloads, by outcome (applied or refused).";
    describe_gauge STORE_UP = "backstop_store_up":
        "1 while the store takes writes.";
    describe_gauge ALERTS_FIRING = "backstop_alerts_firing":
        "Alerts that are firing, by kind.";
    describe_counter ALERT_DELIVERIES = "backstop_alert_deliveries_total":
        "Tries to deliver an alert or a status change, by receiver and outcome (delivered, failed or dropped).";
    describe_counter ACCESS_REFUSALS = "backstop_access_refusals_total":
        "Requests and calls that an access rule refused, by listener and reason.";
    describe_counter CLIENT_CALLS = "backstop_client_calls_total":
        "Calls let in, by client: the name of their key.";
    describe_counter SENDS = "backstop_sends_total":
        "Sends answered, by chain and outcome (hash, refused or outcome_unknown).";
    describe_counter TRANSACTIONS = "backstop_transactions_total":
        "Transactions that entered a status, by chain and status.";
    describe_gauge TRANSACTIONS_LIVE = "backstop_transactions_live":
        "Transactions being followed, by chain.";
    describe_gauge DEAD_LETTERS = "backstop_transactions_dead_letter":
        "Dead letters that wait for an operator, by chain.";
    describe_counter RESENDS = "backstop_transaction_resends_total":
        "Transactions sent again by the watcher, by chain and provider.";
    describe_gauge SOCKETS = "backstop_websockets_open":
        "Open WebSocket connections.";
    describe_counter SOCKETS_CLOSED = "backstop_websockets_closed_total":
        "WebSocket connections that the gateway closed, by reason.";
    describe_gauge SUBSCRIPTIONS = "backstop_subscriptions_open":
        "Open subscriptions, by chain and kind.";
    describe_counter REORGS = "backstop_reorgs_total":
        "Reorgs seen by the block follower, by chain.";
}
