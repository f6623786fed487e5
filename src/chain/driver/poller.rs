//! The calls that the gateway makes to watch its providers: polls when the view says so, and comparisons of speed.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::{StreamExt, future::join, stream::FuturesUnordered};
use tokio::time::{Instant, sleep_until};

use crate::{
    chain::{Chain, router::Read, view::DuePoll},
    jsonrpc::{Call, Kind},
    provider::{Class, Need, Provider, ProviderId, Verdict},
    spending::Payer,
};

/// How soon the view hears of callers' calls, and of a pause that has ended.
const TICK: Duration = Duration::from_millis(250);

/// Takes the place of [`TICK`] while the chain rests. A call, a follower or a provider's trouble ends the rest at once.
const RESTING_TICK: Duration = Duration::from_secs(10);

impl Chain {
    pub(in crate::chain) async fn poll_forever(self: Arc<Self>) {
        let mut busy = Vec::new();
        let mut running = FuturesUnordered::new();
        loop {
            let is_followed = Arc::strong_count(&self.followers) > 1;
            let ((due, next), is_calm) =
                self.update(|view, now| (view.due_polls(&busy, is_followed, now), view.is_calm(now)));
            self.is_resting.store(is_calm && !is_followed, SeqCst);
            let is_resting = self.is_resting() && self.calls.load(SeqCst) == 0;
            busy.extend(due.iter().map(|poll| poll.provider));
            running.extend(due.into_iter().map(|poll| self.probe(poll)));
            self.published.load().providers.iter().for_each(|provider| provider.close_idle_connections());
            let tick = Instant::now() + if is_resting { RESTING_TICK } else { TICK };
            tokio::select! {
                biased;
                Some(polled) = running.next() => busy.retain(|provider| *provider != polled),
                () = self.shared.poller.notified() => {}
                () = sleep_until(next.map_or(tick, |next| next.min(tick))) => {}
            }
        }
    }

    async fn probe(&self, DuePoll { provider: id, recheck }: DuePoll) -> ProviderId {
        let Some(provider) = self.provider(id) else { return id };
        let mut is_identified = self.identify_for(Need::Probe).await.is_some();
        if is_identified && (recheck || !provider.serves_reads()) {
            is_identified = provider.identify(Need::Probe).await.is_ok();
        }
        if is_identified && provider.serves_reads() {
            let _ = self.polls.run(id, self.poll(&provider, Need::Probe)).await;
        } else {
            self.update(|view, now| view.end_poll(id, is_identified.then_some(now), now));
        }
        id
    }

    /// Gives two providers a copy of the read's call at the same moment, if the view wants their speed compared.
    pub(super) fn compare_speed(self: &Arc<Self>, read: Read, class: Class, payer: &Payer) {
        let has_own_order = payer.terms().is_some_and(|terms| terms.providers.is_some());
        if has_own_order || !class.is_ordinary() || read.call.kind() != Kind::Read {
            return;
        }
        let Some(pair) = self.update(|view, now| view.begin_comparison(now)) else { return };
        let [Some(suspect), Some(rival)] = pair.map(|id| self.provider(id)) else { return };
        // With hedging off, no caller's call is made twice.
        let call = self.config().hedging.then(|| read.call.clone());
        let chain = self.clone();
        let payer = payer.clone();
        self.tasks.background(async move {
            let time = |provider| chain.time(provider, call.as_ref(), &payer);
            if let (Some(own), Some(rivals)) = join(time(&suspect), time(&rival)).await {
                chain.update(|view, now| view.compared(suspect.id(), own, rivals, now));
            }
        });
    }

    /// How long the provider took to answer the call, or else a poll, if it did.
    async fn time(&self, provider: &Provider, call: Option<&Call>, payer: &Payer) -> Option<Duration> {
        // A last resort also reaches a provider that is being skipped for having been overtaken.
        let started = Instant::now();
        let need = Need::LastResort;
        let has_answered = match call {
            Some(call) => {
                provider.attempt(call, need, payer).await.is_ok_and(|attempt| attempt.verdict == Verdict::Answer)
            }
            None => self.poll(provider, need).await.is_ok(),
        };
        has_answered.then(|| started.elapsed())
    }
}
