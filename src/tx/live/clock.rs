//! The wall clock, and the rules that depend on how fast the chain has been seen to go.

use crate::{
    chain::Chain,
    store::{self, transactions::Millis},
    tx::rules::{Rules, stuck_after},
};

pub fn now() -> Millis {
    store::now_ms().max(0).cast_unsigned()
}

/// Claims that were last renewed before `orphaned_before` belong to a dead process.
pub fn rules(chain: &Chain, orphaned_before: Millis) -> Rules {
    let config = chain.config();
    let mut rules = Rules::new(&config.transactions, config.send_timeout, orphaned_before);
    if let (None, Some(block_time)) = (config.transactions.stuck_after, chain.block_time()) {
        rules.stuck_after = stuck_after(block_time);
    }
    rules
}
