//! A topic's subscribers. Each gets exactly the events that the follower published after it joined.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{Id, Sink};
use crate::{
    chain::follower::Lost,
    jsonrpc::{Criteria, Json},
};

#[derive(Default)]
pub struct Audience(Mutex<HashMap<Id, Arc<Member>>>);

pub struct Member {
    pub id: Id,
    pub criteria: Criteria,
    /// The position of the last event before it joined.
    joined: u64,
    sink: Arc<dyn Sink>,
    state: Mutex<State>,
}

enum State {
    /// Until the call that made it is answered, which a timeout bounds.
    Holding(Vec<Json>),
    Started,
    Ended,
}

impl Audience {
    /// `position` is read under the lock, so no later event can be sent out without the new member.
    pub fn join(&self, criteria: Criteria, sink: Arc<dyn Sink>, position: impl FnOnce() -> u64) -> Arc<Member> {
        let mut members = self.0.lock();
        // With the top bit set, a client that keeps the id as a number writes it back the same.
        let id = Id::from(fastrand::u128(1 << 127..));
        let state = Mutex::new(State::Holding(Vec::new()));
        let member = Arc::new(Member { id, criteria, joined: position(), sink, state });
        members.insert(id, Arc::clone(&member));
        member
    }

    pub fn leave(&self, member: &Member) {
        *member.state.lock() = State::Ended;
        self.0.lock().remove(&member.id);
    }

    pub fn size(&self) -> usize {
        self.0.lock().len()
    }

    /// Those who joined before the event at `position`.
    pub fn before(&self, position: u64) -> Vec<Arc<Member>> {
        self.0.lock().values().filter(|member| member.joined < position).cloned().collect()
    }

    /// Ends the subscriptions that were owed the event at `position`.
    pub fn lose(&self, position: u64, lost: Lost) {
        for member in self.before(position) {
            let mut state = member.state.lock();
            if !matches!(std::mem::replace(&mut *state, State::Ended), State::Ended) {
                member.sink.lost(lost);
            }
        }
    }
}

impl Member {
    pub fn send(&self, event: &Json) {
        match &mut *self.state.lock() {
            State::Holding(held) => held.push(event.clone()),
            State::Started => self.sink.event(self.id, event.clone()),
            State::Ended => {}
        }
    }

    pub fn start(&self) {
        let mut state = self.state.lock();
        if let State::Holding(held) = &mut *state {
            for event in held.drain(..) {
                self.sink.event(self.id, event);
            }
            *state = State::Started;
        }
    }
}
