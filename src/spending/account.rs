//! What the providers of one account share, across chains and reloads.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{Allowance, Tally};
use crate::config;

/// News costs a poll on every chain, so one chain that keeps failing is heard no more often than this.
const SAME_NEWS: Duration = Duration::from_secs(30);

/// What one of an account's chains has found, and the others should look into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum News {
    Failing,
    /// Its key or its quota was refused.
    Refused,
    Readmitted,
}

#[derive(Default)]
pub struct Account {
    pub allowance: Arc<Allowance>,
    pub tally: Tally,
    /// Holds for providers that a reload adds, too.
    is_drained: AtomicBool,
    news: Mutex<Option<(News, Instant)>>,
    pollers: Mutex<Vec<Weak<Notify>>>,
}

impl Account {
    pub fn is_drained(&self) -> bool {
        self.is_drained.load(Relaxed)
    }

    pub fn set_drained(&self, is_drained: bool) {
        self.is_drained.store(is_drained, Relaxed);
    }

    /// The poller is woken by each piece of news.
    pub fn subscribe(&self, poller: &Arc<Notify>) {
        let mut pollers = self.pollers.lock();
        pollers.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(poller));
        pollers.push(Arc::downgrade(poller));
    }

    pub fn announce(&self, news: News, now: Instant) {
        let mut last = self.news.lock();
        if last.is_none_or(|(last, at)| last != news || now >= at + SAME_NEWS) {
            *last = Some((news, now));
            for poller in self.pollers.lock().iter().filter_map(Weak::upgrade) {
                poller.notify_one();
            }
        }
    }

    /// The latest, and when it came.
    pub fn news(&self) -> Option<(News, Instant)> {
        *self.news.lock()
    }
}

/// By name.
#[derive(Clone, Default)]
pub struct Accounts(Arc<Mutex<BTreeMap<Arc<str>, Arc<Account>>>>);

impl Accounts {
    /// A new one has no limits until [`Self::configure`].
    pub fn get(&self, name: &str) -> Arc<Account> {
        self.0.lock().entry(name.into()).or_default().clone()
    }

    pub fn all(&self) -> BTreeMap<Arc<str>, Arc<Account>> {
        self.0.lock().clone()
    }

    pub fn configure(&self, configs: &[config::Account]) {
        self.0.lock().retain(|name, _| configs.iter().any(|config| *config.name == **name));
        for config in configs {
            self.get(&config.name).allowance.configure(config.limits());
        }
    }
}
