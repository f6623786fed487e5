//! Asks how far the chain is final while a record waits for that, and has each final height settled.

use std::time::Duration;

use parking_lot::Mutex;

use super::{
    ancestry::settle_run,
    batch::{PAGE, gather},
    progress::{Outcome, Progress},
    settle::settle_height,
};
use crate::{
    chain::finality::{Claims, Rule},
    tx::world::{Failed, World},
};

/// The depth taken for final on a chain that has no `finalized` block.
const DEFAULT_CONFIRMATIONS: u64 = 64;
/// After this many looks at a final height, a provider that keeps failing is taken to be one that cannot be asked.
const LOOKS_FOR_A_SECOND_ANSWER: u32 = 8;

#[derive(Default)]
pub struct Finaliser(Mutex<State>);

#[derive(Default)]
struct State {
    progress: Progress,
    /// The heights that were final and could not be settled at the last look, each with how often that has happened.
    unsettled: Vec<(u64, u32)>,
    /// What the operator was last told. A new watcher does not know.
    is_stalled: Option<bool>,
}

impl Finaliser {
    /// `head` is the newest block that the watcher has seen.
    pub async fn run(&self, world: &impl World, head: Option<u64>) -> Result<(), Failed> {
        let rules = world.rules();
        let lowest = world.heights(0, 1).await?.pop();
        let Some(wanted) = lowest else {
            self.rest(world);
            return Ok(());
        };
        let Some(head) = head else { return Ok(()) };
        if rules.confirmations.is_some_and(|depth| head.saturating_add(1) < wanted.saturating_add(depth)) {
            self.rest(world);
            return Ok(());
        }
        if world.witnesses().is_empty() || !self.0.lock().progress.is_due(wanted, head, world.now()) {
            return Ok(());
        }
        let rule = rules.confirmations.map_or(Rule::TagOrDepth(DEFAULT_CONFIRMATIONS), Rule::Depth);
        let claims = world.finality().claims(world, rule).await;
        let unsettled = self.settle_all(world, &claims).await?;

        let is_settled = claims.height() >= Some(wanted) && unsettled.iter().all(|(height, _)| *height != wanted);
        let outcome = Outcome { claims: &claims, wanted, is_settled };
        let is_stalled = {
            let mut state = self.0.lock();
            state.unsettled = unsettled;
            state.progress.note(&outcome, head, rules.dead_letter_after, world.now())
        };
        if is_stalled {
            self.report(world, Some(stall(&claims, wanted, rules.dead_letter_after)));
        } else if is_settled || self.0.lock().progress.has_moved_on() {
            self.report(world, None);
        }
        Ok(())
    }

    /// Returns the heights that are final and could not be settled. One of them does not hold up the next.
    async fn settle_all(&self, world: &impl World, claims: &Claims) -> Result<Vec<(u64, u32)>, Failed> {
        let mut from = 0;
        let mut unsettled = Vec::new();
        let Some(final_height) = claims.height() else { return Ok(unsettled) };
        let before = &self.0.lock().unsettled.clone();
        loop {
            let heights = world.heights(from, PAGE).await?;
            let finals = &heights[..heights.partition_point(|height| *height <= final_height)];
            // If the last look left a height unsettled, settling many with one block is unlikely to work.
            if before.is_empty() {
                let _ = settle_run(world, claims, finals).await;
            }
            let left = gather(finals, |&height| async move {
                let looks = before.iter().find(|(other, _)| *other == height).map_or(0, |(_, looks)| *looks);
                let settled = settle_height(world, claims, height, looks >= LOOKS_FOR_A_SECOND_ANSWER).await;
                settled.is_err().then_some((height, looks.saturating_add(1)))
            });
            unsettled.extend(left.await.into_iter().flatten());
            match heights.get(PAGE - 1) {
                Some(last) if *last < final_height && unsettled.len() < PAGE => from = last + 1,
                _ => return Ok(unsettled),
            }
        }
    }

    /// Nothing waits for providers to call a block final.
    fn rest(&self, world: &impl World) {
        self.0.lock().progress = Progress::default();
        self.report(world, None);
    }

    fn report(&self, world: &impl World, stall: Option<String>) {
        let before = self.0.lock().is_stalled.replace(stall.is_some());
        if before != Some(stall.is_some()) {
            world.report_stall(stall);
        }
    }
}

fn stall(claims: &Claims, wanted: u64, limit: u64) -> String {
    let why = if claims.height() >= Some(wanted) {
        "providers call it final, but do not agree on it or cannot show its receipts".into()
    } else if claims.height().is_none() || claims.highest() >= Some(wanted) {
        "too few providers call it final".into()
    } else {
        format!("finality has not moved for {}", humantime::format_duration(Duration::from_millis(limit)))
    };
    format!("A transaction waits in block {wanted}: {why}. What each provider calls final: {claims}.")
}
