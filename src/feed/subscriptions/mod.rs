//! `eth_subscribe`. Each topic has one task, which runs while the topic has a subscriber and never waits for one.

mod audience;
mod pumps;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use alloy::primitives::B128;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::audience::{Audience, Member};
use super::{invalid, refusal};
use crate::{
    chain::{
        Chain, Demand,
        follower::{Lost, View, push},
    },
    jsonrpc::{Call, Criteria, Json, Payload, Reason, Reply, code},
    read::block_logs::LogSource,
    telemetry::metrics::SUBSCRIPTIONS,
};

/// A new subscriber starts at a head that was asked for just then, but a crowd of them shares one call in this time.
const REFRESH_GAP: Duration = Duration::from_secs(1);
const PENDING: &str = "newPendingTransactions";

pub type Id = B128;

/// Where a subscription's events go. Neither method may block.
pub trait Sink: Send + Sync {
    fn event(&self, subscription: Id, event: Json);
    /// Events were left out, so the subscriber has to be told.
    fn lost(&self, lost: Lost);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Heads,
    Logs,
    Pending { full: bool },
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Heads => "newHeads",
            Self::Logs => "logs",
            Self::Pending { .. } => PENDING,
        }
    }
}

struct Topic {
    audience: Arc<Audience>,
    /// `None` for a topic that is relayed from a provider.
    view: Option<View>,
    gauge: metrics::Gauge,
    _stop: DropGuard,
}

pub struct Hub {
    chain: Arc<Chain>,
    logs: Arc<LogSource>,
    topics: Mutex<HashMap<(Kind, Demand), Weak<Topic>>>,
    refreshed: Mutex<Option<Instant>>,
}

impl Hub {
    pub fn new(chain: &Arc<Chain>, logs: &Arc<LogSource>) -> Self {
        Self { chain: Arc::clone(chain), logs: Arc::clone(logs), topics: Mutex::default(), refreshed: Mutex::default() }
    }

    pub async fn subscribe(&self, call: &Call, demand: Demand, sink: Arc<dyn Sink>) -> Result<Subscription, Reply> {
        let (kind, criteria) = parse(call)?;
        if matches!(kind, Kind::Pending { .. }) && push::sources(&self.chain).is_empty() {
            let message = "newPendingTransactions needs a provider with a ws_url, and this chain has none";
            return Err(refusal(code::METHOD_NOT_FOUND, message));
        }
        let topic = self.topic(kind, demand);
        match &topic.view {
            Some(view) if self.may_refresh() => drop(view.refresh().await?),
            Some(view) => drop(view.catch_up().await?),
            None => {}
        }
        let topics = self.topics.lock();
        let max = self.chain.config().feed.max_subscriptions;
        if topics.values().filter_map(Weak::upgrade).map(|topic| topic.audience.size()).sum::<usize>() >= max {
            let message = format!("this chain has its limit of {max} subscriptions");
            return Err(Reply::local(Payload::past_limit(Reason::MaxSubscriptionsOfChain, message)));
        }
        let member = topic.audience.join(criteria, sink, || topic.view.as_ref().map_or(0, View::published));
        topic.gauge.increment(1);
        Ok(Subscription { member, topic })
    }

    fn may_refresh(&self) -> bool {
        let mut refreshed = self.refreshed.lock();
        let due = refreshed.is_none_or(|at| at.elapsed() >= REFRESH_GAP);
        if due {
            *refreshed = Some(Instant::now());
        }
        due
    }

    fn topic(&self, kind: Kind, demand: Demand) -> Arc<Topic> {
        // Pending transactions are one provider's, whatever is asked for.
        let key = (kind, if matches!(kind, Kind::Pending { .. }) { Demand::default() } else { demand });
        let mut topics = self.topics.lock();
        topics.retain(|_, topic| topic.strong_count() > 0);
        topics.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let topic = Arc::new(self.open(kind, &key.1));
            topics.insert(key, Arc::downgrade(&topic));
            topic
        })
    }

    fn open(&self, kind: Kind, demand: &Demand) -> Topic {
        let audience = Arc::<Audience>::default();
        let stop = CancellationToken::new();
        let cursor = matches!(kind, Kind::Heads | Kind::Logs).then(|| self.chain.follow(demand));
        let view = cursor.as_deref().cloned();
        let chain = Arc::clone(&self.chain);
        let logs = Arc::clone(&self.logs);
        let listeners = Arc::clone(&audience);
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            match cursor {
                Some(cursor) if kind == Kind::Heads => pumps::heads(cursor, &listeners).await,
                Some(cursor) => pumps::logs(cursor, &listeners, &logs).await,
                None => {
                    let full = kind == Kind::Pending { full: true };
                    let params = if full { json!([PENDING, true]) } else { json!([PENDING]) };
                    let relay = |event: Json| {
                        for member in listeners.before(u64::MAX) {
                            member.send(&event);
                        }
                    };
                    push::listen(&chain, params, relay).await;
                }
            }
        }));
        let gauge = metrics::gauge!(SUBSCRIPTIONS, "chain" => Arc::clone(self.chain.name()), "kind" => kind.name());
        Topic { audience, view, gauge, _stop: stop.drop_guard() }
    }
}

fn parse(call: &Call) -> Result<(Kind, Criteria), Reply> {
    let option = Criteria::param(call, 1).map_err(invalid)?;
    match call.param::<String>(0).as_deref() {
        Some("newHeads") => Ok((Kind::Heads, Criteria::default())),
        Some("logs") if option.is_null() => Ok((Kind::Logs, Criteria::default())),
        Some("logs") => Ok((Kind::Logs, Criteria::parse(&option).map_err(invalid)?)),
        Some(PENDING) => Ok((Kind::Pending { full: option == true }, Criteria::default())),
        _ => Err(invalid("the first parameter must be \"newHeads\", \"logs\" or \"newPendingTransactions\"")),
    }
}

/// Dropping it unsubscribes: its sink gets nothing afterwards.
pub struct Subscription {
    member: Arc<Member>,
    topic: Arc<Topic>,
}

impl Subscription {
    pub fn id(&self) -> Id {
        self.member.id
    }

    /// Lets its events out. Clients drop those that arrive before the reply that names it.
    pub fn start(&self) {
        self.member.start();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.topic.audience.leave(&self.member);
        self.topic.gauge.decrement(1);
    }
}
