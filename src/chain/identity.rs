//! Learning a chain's id where the config gives none. The provider that comes first decides, once and for all.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, timeout_at};

use super::Chain;
use crate::provider::Need;

/// Once a provider has named an id, how long those before it in the order get to name another.
const GRACE: Duration = Duration::from_secs(1);

impl Chain {
    pub fn id(&self) -> Option<u64> {
        self.shared.chain_id.get().copied()
    }

    pub async fn wait_for_id(&self) -> u64 {
        let mut identified = self.identified.subscribe();
        loop {
            if let Some(id) = self.id() {
                return id;
            }
            let _ = identified.changed().await;
        }
    }

    /// The id, after asking the providers if it is not known yet.
    pub async fn identify(&self) -> Option<u64> {
        self.identify_for(Need::LastResort).await
    }

    pub(super) async fn identify_for(&self, need: Need) -> Option<u64> {
        if let Some(id) = self.id() {
            return Some(id);
        }
        self.identifying.run((), Box::pin(self.learn_id(need))).await;
        self.id()
    }

    async fn learn_id(&self, need: Need) {
        let providers = self.providers();
        let ask = async |place: usize| (place, providers[place].ask_chain_id(need).await.ok().and_then(|(id, _)| id));
        let mut asking: FuturesUnordered<_> = (0..providers.len()).map(ask).collect();
        // By place: whether it has replied, and with which id.
        let mut replies = vec![None; providers.len()];
        let mut deadline = Instant::now() + self.config().request_timeout;
        while let Ok(Some((place, id))) = timeout_at(deadline, asking.next()).await {
            replies[place] = Some(id);
            if id.is_some() {
                deadline = deadline.min(Instant::now() + GRACE);
            }
            if replies.iter().map_while(|reply| *reply).any(|id| id.is_some()) {
                break;
            }
        }
        let Some(id) = replies.iter().flatten().flatten().next().copied() else { return };
        self.shared.chain_id.get_or_init(|| id);
        for (provider, reply) in providers.iter().zip(replies) {
            if let Some(reported) = reply.flatten() {
                provider.confirm_chain(reported);
            }
        }
        tracing::info!(chain = &**self.name(), chain_id = id, "learned the chain id");
        self.identified.send_replace(Some(id));
        // A provider whose reply is still on its way would otherwise be asked again, at the user's expense.
        let late = async {
            while let Some((place, reported)) = asking.next().await {
                if let Some(reported) = reported {
                    providers[place].confirm_chain(reported);
                }
            }
        };
        let _ = timeout_at(Instant::now() + GRACE / 20, late).await;
    }
}
