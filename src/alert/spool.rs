//! The outbox's stand-in while the store is down. What is still here when it returns moves into it.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::store::outbox::Message;

/// Past this the oldest message goes. Only debounced faults come here, so it takes days to fill.
const CAPACITY: usize = 10_000;

#[derive(Clone, Default)]
pub(super) struct Spool(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    messages: VecDeque<Spooled>,
    last_id: i64,
}

#[derive(Clone)]
pub(super) struct Spooled {
    pub id: i64,
    pub queue: String,
    pub body: String,
}

impl Spool {
    pub fn push(&self, queue: String, body: String) {
        let mut spool = self.0.lock();
        if spool.messages.len() == CAPACITY {
            spool.messages.pop_front();
        }
        spool.last_id += 1;
        let id = spool.last_id;
        spool.messages.push_back(Spooled { id, queue, body });
    }

    pub fn first(&self, queue: &str) -> Option<Message> {
        let spool = self.0.lock();
        let first = spool.messages.iter().find(|message| message.queue == queue)?;
        Some(Message { id: first.id, body: first.body.clone() })
    }

    pub fn all(&self) -> Vec<Spooled> {
        self.0.lock().messages.iter().cloned().collect()
    }

    /// `ids` must be ascending.
    pub fn remove(&self, ids: &[i64]) {
        self.0.lock().messages.retain(|message| ids.binary_search(&message.id).is_err());
    }
}
