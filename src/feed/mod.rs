//! Subscriptions and filters, owned by the gateway so that they outlive any provider.
//!
//! Each hands out every event once and in order, or ends with a reason. All draw on the chain's one
//! follower and one fetch of each block's logs, so their number does not change what providers are asked.

mod filters;
mod subscriptions;

use std::sync::Arc;

pub use self::subscriptions::{Id, Sink, Subscription};
use self::{filters::Filters, subscriptions::Hub};
use crate::{
    chain::{Chain, Context, Demand},
    jsonrpc::{Call, Payload, Reply, code},
    read::Reader,
    store::Store,
    tasks::Tasks,
};

#[derive(Clone)]
pub struct Feed {
    hub: Arc<Hub>,
    filters: Arc<Filters>,
}

impl Feed {
    pub fn start(chain: &Arc<Chain>, reader: &Arc<Reader>, store: &Store, tasks: &Tasks) -> Self {
        let filters = Arc::new(Filters::new(chain, reader, store));
        tasks.background(Arc::clone(&filters).tidy());
        Self { hub: Arc::new(Hub::new(chain, &reader.block_logs)), filters }
    }

    /// Answers a call of `Kind::Filter`.
    pub async fn filter(&self, call: &Call, demand: &Demand, context: &Context) -> Reply {
        self.filters.answer(call, demand, context).await.unwrap_or_else(|refusal| refusal)
    }

    /// Answers `eth_subscribe`. Events wait until [`Subscription::start`], and end when it is dropped.
    pub async fn subscribe(&self, call: &Call, demand: Demand, sink: Arc<dyn Sink>) -> Result<Subscription, Reply> {
        self.hub.subscribe(call, demand, sink).await
    }
}

fn refusal(code: i64, message: &str) -> Reply {
    Reply::local(Payload::error(code, message))
}

fn invalid(message: impl AsRef<str>) -> Reply {
    refusal(code::INVALID_PARAMS, message.as_ref())
}
