//! Turns the follower's events into notifications. An event is sent, or its subscribers are told that it was lost.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    task::{JoinSet, coop::consume_budget},
    time::{Instant, sleep},
};

use super::audience::Audience;
use crate::{
    chain::follower::{Block, Cursor, Event, Lost, REORG_DEPTH, View},
    read::block_logs::{LogSource, Logs, removed},
};

/// While the pump is behind, it fetches the logs of this many blocks at a time.
const AHEAD: u64 = 32;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(3);
/// A block's logs are given up when they have failed for this long, and this often while new heads were served.
/// An outage serves no heads, so it is waited out.
const GIVE_UP: (Duration, u32) = (Duration::from_secs(60), 10);

/// After a reorg, the new fork's heads are sent from where it parts, as geth sends them.
pub async fn heads(mut cursor: Cursor, audience: &Audience) {
    loop {
        match cursor.next().await {
            Ok(Event::Added(block)) => {
                for member in audience.before(cursor.position()) {
                    member.send(&block.header);
                    consume_budget().await;
                }
            }
            Ok(Event::Removed(_)) => {}
            Err(lost) => audience.lose(cursor.position(), lost),
        }
    }
}

pub async fn logs(mut cursor: Cursor, audience: &Audience, source: &Arc<LogSource>) {
    let mut pump =
        LogPump { audience, source, sent: BTreeMap::new(), forgotten: None, ahead: JoinSet::new(), begun: 0 };
    loop {
        let outcome = match cursor.next().await {
            Ok(Event::Added(block)) => pump.add(&cursor, cursor.position(), &block).await,
            Ok(Event::Removed(block)) => pump.remove(&block).await,
            Err(lost) => {
                pump.sent.clear();
                pump.forgotten = None;
                pump.begun = 0;
                Err(lost)
            }
        };
        if let Err(lost) = outcome {
            audience.lose(cursor.position(), lost);
        }
    }
}

struct LogPump<'a> {
    audience: &'a Audience,
    source: &'a Arc<LogSource>,
    /// By height: the logs that anyone was sent, and the position of their event. Providers forget them in a reorg.
    sent: BTreeMap<u64, (u64, Logs)>,
    /// The highest block that has been dropped from `sent`.
    forgotten: Option<u64>,
    /// Fetches for the blocks that come next, while the pump is behind.
    ahead: JoinSet<()>,
    /// The highest block that such a fetch has begun for.
    begun: u64,
}

impl LogPump<'_> {
    async fn add(&mut self, view: &View, position: u64, block: &Block) -> Result<(), Lost> {
        while let Some(oldest) = self.sent.first_entry().filter(|oldest| oldest.key() + REORG_DEPTH <= block.number) {
            self.forgotten = Some(oldest.remove_entry().0);
        }
        let mut members = self.audience.before(position);
        members.retain(|member| member.criteria.covers(block.number, block.hash));
        if members.is_empty() {
            return Ok(());
        }
        self.fetch_ahead(view, block.number);
        let Some(logs) = self.fetch(view, block).await? else { return Ok(()) };
        let mut sent = vec![None; logs.all().len()];
        for member in members {
            for (place, log) in logs.matching(&member.criteria) {
                member.send(&log.json);
                sent[place].get_or_insert(log);
            }
            consume_budget().await;
        }
        let sent: Vec<_> = sent.into_iter().flatten().cloned().collect();
        if !sent.is_empty() {
            self.sent.insert(block.number, (position, Logs::new(sent)));
        }
        Ok(())
    }

    async fn remove(&mut self, block: &Block) -> Result<(), Lost> {
        self.begun = 0;
        if self.forgotten.take_if(|forgotten| block.number <= *forgotten).is_some() {
            return Err(Lost::Reorg);
        }
        let Some((position, logs)) = self.sent.remove(&block.number) else { return Ok(()) };
        let undone: Vec<_> =
            logs.all().iter().map(|log| serde_json::from_slice(log.json.as_bytes()).map(removed)).collect();
        for member in self.audience.before(position) {
            if member.criteria.covers(block.number, block.hash) {
                for log in logs.matching(&member.criteria).rev().flat_map(|(place, _)| &undone[place]) {
                    member.send(log);
                }
            }
            consume_budget().await;
        }
        Ok(())
    }

    fn fetch_ahead(&mut self, view: &View, number: u64) {
        while self.ahead.try_join_next().is_some() {}
        for block in (self.begun.max(number) + 1..=number + AHEAD).filter_map(|number| view.block(number)) {
            self.begun = block.number;
            let source = Arc::clone(self.source);
            let context = view.context();
            self.ahead.spawn(async move { drop(source.of(&block, &context).await) });
        }
    }

    /// `None` if the block was reorged before its logs could be had, so that nobody needs them.
    async fn fetch(&self, view: &View, block: &Block) -> Result<Option<Arc<Logs>>, Lost> {
        let started = Instant::now();
        let mut retry = FIRST_RETRY;
        let mut published = view.published();
        let mut overtaken = 0;
        loop {
            if let Ok(logs) = self.source.of(block, &view.context()).await {
                return Ok(Some(logs));
            }
            if !view.is_canonical(block).ok_or(Lost::Behind)? {
                return Ok(None);
            }
            let now_published = view.published();
            if now_published != published {
                published = now_published;
                overtaken += 1;
            }
            if started.elapsed() >= GIVE_UP.0 && overtaken >= GIVE_UP.1 {
                tracing::warn!(block = block.number, "no provider serves this block's logs");
                return Err(Lost::Behind);
            }
            sleep(retry).await;
            retry = (retry * 2).min(LAST_RETRY);
        }
    }
}
