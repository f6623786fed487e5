//! `eth_getFilterChanges`. A filter moves only over blocks whose changes are in the reply.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::{Filters, not_found, store_down, trail};
use crate::{
    chain::{
        Context, Demand,
        follower::{Block, View},
    },
    jsonrpc::{Criteria, Json, Reply},
    read::block_logs::{AT_ONCE, Logs, removed},
    store::filters::{self, Filter, Step, Trail},
};

/// Past this time or size, a poll leaves the remaining blocks to the next one. viem gives up after 10 s.
const POLL_TIME: Duration = Duration::from_secs(4);
const POLL_BYTES: usize = 8 << 20;

/// A filter's place on the canonical chain.
enum Place {
    /// It shares the block at `fork`, and has not seen the `blocks` after that.
    Behind {
        fork: u64,
        blocks: Vec<Arc<Block>>,
    },
    UpToDate,
    /// Its whole trail is above the head: providers are far behind, or the chain was reset unseen.
    Above,
    /// Its changes cannot be told any more.
    Lost,
}

impl Filters {
    pub(super) async fn changes(&self, id: &str, filter: Filter, demand: &Demand) -> Result<Vec<Json>, Reply> {
        if filter.trail.hashes.is_empty() {
            return self.renew(id, &filter).await.map(|()| Vec::new());
        }
        let deadline = Instant::now() + POLL_TIME;
        let view = self.follow(id, demand);
        let place = self.locate(&view, &filter.trail, deadline).await;
        // One that stays above the head expires, so that its client makes a new one.
        if !matches!(place, Ok(Place::Above | Place::Lost)) {
            self.renew(id, &filter).await?;
        }
        let (fork, mut blocks) = match place? {
            Place::Behind { fork, blocks } => (fork, blocks),
            Place::UpToDate | Place::Above => return Ok(Vec::new()),
            Place::Lost => {
                tracing::warn!(chain = %self.chain.name(), "dropped a filter that is too far behind, or on a lost fork");
                self.uninstall(id).await?;
                return Err(not_found());
            }
        };
        let mut changes = Vec::new();
        let mut logs = Vec::new();
        if let Some(criteria) = &filter.criteria {
            let criteria = serde_json::from_str(criteria).ok().and_then(|json| Criteria::parse(&json).ok());
            let found = self.new_logs(&criteria.ok_or_else(not_found)?, &blocks, &view.context(), deadline).await?;
            blocks.truncate(found.len());
            if fork < trail::tip(&filter.trail) {
                changes = self.removed_logs(id, fork).await?;
            }
            for (block, found) in blocks.iter().zip(found).filter(|(_, found)| !found.is_empty()) {
                logs.push((block.number, String::from_utf8_lossy(Json::of(&found).as_bytes()).into_owned()));
                changes.extend(found);
            }
        } else {
            changes.extend(blocks.iter().map(|block| Json::of(&block.hash)));
        }
        let trail = trail::extended(&filter.trail, fork, &blocks);
        let step = Step { from_version: filter.version, fork, trail, logs };
        match filters::advance(&self.store, id, step.clone()).await {
            Ok(true) => Ok(changes),
            Ok(false) => Ok(Vec::new()),
            // If it was committed, no later poll has these changes.
            Err(error) if error.perhaps_committed() => {
                let mut unconfirmed = self.unconfirmed.lock();
                if unconfirmed.get(id).is_some_and(|other| other.from_version == step.from_version) {
                    return Err(store_down(error));
                }
                unconfirmed.insert(id.into(), step);
                Ok(changes)
            }
            Err(error) => Err(store_down(error)),
        }
    }

    /// Makes sure of a step whose changes were handed out. If it did commit, its version makes this one do nothing.
    pub(super) async fn confirm(&self, id: &str) -> Result<(), Reply> {
        let Some(step) = self.unconfirmed.lock().get(id).cloned() else { return Ok(()) };
        let version = step.from_version;
        filters::advance(&self.store, id, step).await.map_err(store_down)?;
        self.unconfirmed.lock().retain(|other, step| other != id || step.from_version != version);
        Ok(())
    }

    async fn locate(&self, view: &View, trail: &Trail, deadline: Instant) -> Result<Place, Reply> {
        let tip = trail::tip(trail);
        let mut head = view.catch_up().await?.number;
        if head < tip {
            // Another replica has seen more than this one.
            head = view.refresh().await?.number;
        }
        if head < trail.start {
            return Ok(if view.was_reset() { Place::Lost } else { Place::Above });
        }
        if head.saturating_sub(tip) > self.chain.config().feed.max_gap {
            return Ok(Place::Lost);
        }
        // Short of a reorg, the blocks from its tip on are enough.
        for from in [tip.min(head), trail.start] {
            view.reach((from + 1).min(head), deadline).await?;
            let mut blocks = view.since(from);
            if let Some(fork) = trail::fork(trail, &blocks) {
                blocks.retain(|block| block.number > fork);
                return Ok(if blocks.is_empty() { Place::UpToDate } else { Place::Behind { fork, blocks } });
            }
        }
        Ok(Place::Lost)
    }

    /// The wanted logs of each block, for as many blocks as can be had now. It fails if that is none.
    async fn new_logs(
        &self,
        criteria: &Criteria,
        blocks: &[Arc<Block>],
        context: &Context,
        deadline: Instant,
    ) -> Result<Vec<Vec<Json>>, Reply> {
        let fetches = blocks.iter().map(|block| async move {
            if criteria.covers(block.number, block.hash) {
                self.reader.block_logs.of(block, context).await
            } else {
                Ok(Arc::<Logs>::default())
            }
        });
        let mut fetches = stream::iter(fetches.collect::<Vec<_>>()).buffered(AT_ONCE);
        let mut found = Vec::new();
        let mut bytes = 0;
        while let Some(logs) = fetches.next().await {
            let logs = match logs {
                Ok(logs) => logs,
                Err(failure) if found.is_empty() => return Err(failure),
                Err(_) => break,
            };
            let wanted: Vec<_> = logs.matching(criteria).map(|(_, log)| log.json.clone()).collect();
            bytes += wanted.iter().map(|log| log.as_bytes().len()).sum::<usize>();
            found.push(wanted);
            if bytes >= POLL_BYTES || Instant::now() >= deadline {
                break;
            }
        }
        Ok(found)
    }

    /// Newest first, so that applying them in order undoes the old fork.
    async fn removed_logs(&self, id: &str, fork: u64) -> Result<Vec<Json>, Reply> {
        let mut logs = Vec::new();
        for block in filters::logs_above(&self.store, id, fork).await.map_err(store_down)? {
            let block: Vec<_> = serde_json::from_str(&block).map_err(|_| not_found())?;
            logs.extend(block.into_iter().rev().map(removed));
        }
        Ok(logs)
    }
}
