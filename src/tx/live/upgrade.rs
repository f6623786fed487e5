//! Completes the unfinished records of store format 1, so that their keys can tell a fee bump from another payment.

use futures_util::future::try_join_all;

use super::Live;
use crate::{
    store::transactions::Outdated,
    tx::{
        decode,
        lifecycle::Change,
        world::{Failed, Ledger},
    },
};

const AT_ONCE: usize = 128;

pub async fn run(live: &Live) -> Result<(), Failed> {
    loop {
        let outdated = live.transactions.outdated(AT_ONCE).await?;
        if outdated.is_empty() {
            return Ok(());
        }
        let hashes: Vec<_> = outdated.iter().map(|record| record.hash).collect();
        try_join_all(outdated.into_iter().map(|record| upgrade(live, record))).await?;
        live.transactions.mark_upgraded(&hashes).await?;
    }
}

async fn upgrade(live: &Live, Outdated { hash, key, raw }: Outdated) -> Result<(), Failed> {
    let Some(raw) = raw else { return Ok(()) };
    let signed = Box::new(decode::decode(raw, None).unwrap_or_default());
    live.update(hash, Change::Upgrade { key, signed }, Vec::new()).await.map(drop)
}
