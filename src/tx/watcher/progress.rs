//! The wait for finality: when to ask providers again, and when to tell an operator that it has stalled. Pure.

use crate::{chain::finality::Claims, store::transactions::Millis};

/// The bounds of the pause between looks. It grows with the wait, since every look costs a call to each provider.
const SHORTEST_PAUSE: Millis = 1_000;
const LONGEST_PAUSE: Millis = 15_000;
/// The pause is this many times longer while no block arrives.
const QUIET_CHAIN: Millis = 4;
/// After a look that settled something, the next waits for blocks: this part of the distance from the head to finality.
const REST_PART: u64 = 8;
/// How long providers may fail to answer, or contradict each other.
const PATIENCE: Millis = 20_000;
/// An honest provider can trail another by one step of finality, which takes minutes on an L2, but not by this many.
const STEPS_BEHIND: u32 = 3;

#[derive(Default)]
pub struct Progress {
    last_look: Option<Look>,
    /// For how long the agreed height has stood still, and for how much of that something was wrong.
    still_for: Millis,
    troubled_for: Millis,
    /// How often the provider that is furthest has moved on meanwhile.
    steps_ahead: u32,
    has_moved_on: bool,
    /// For how long no height has been settled.
    waited: Millis,
}

#[derive(Clone, Copy)]
struct Look {
    at: Millis,
    head: u64,
    /// The head at which the waiting height would be final, if finality keeps its distance and has been moving.
    final_at: Option<u64>,
    /// Below this head a look is not worth its cost, since a later one would settle more at once.
    rests_until: u64,
    agreed: Option<u64>,
    highest: Option<u64>,
    was_troubled: bool,
}

/// What one look came to, for the lowest height that was waiting.
pub struct Outcome<'a> {
    pub claims: &'a Claims,
    pub wanted: u64,
    pub is_settled: bool,
}

impl Progress {
    /// `wanted` is the lowest height that is waiting.
    pub fn is_due(&self, wanted: u64, head: u64, now: Millis) -> bool {
        let Some(last) = self.last_look else { return true };
        let pause = (self.still_for / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let patient = (self.waited * 2).clamp(SHORTEST_PAUSE * 2, LONGEST_PAUSE);
        let pause = if last.was_troubled {
            pause
        } else if last.agreed >= Some(wanted) {
            SHORTEST_PAUSE
        } else if head < last.rests_until {
            LONGEST_PAUSE
        } else if head == last.head {
            patient.max(pause * QUIET_CHAIN)
        } else if last.final_at.is_some_and(|final_at| head >= final_at) {
            SHORTEST_PAUSE
        } else {
            patient
        };
        now.abs_diff(last.at) >= pause
    }

    /// Whether the last look found that finality had moved on.
    pub fn has_moved_on(&self) -> bool {
        self.has_moved_on
    }

    /// Takes in a look, and returns whether finality has stalled. `limit` is how long it may stand still for no reason.
    pub fn note(&mut self, outcome: &Outcome<'_>, head: u64, limit: Millis, now: Millis) -> bool {
        let (agreed, highest) = (outcome.claims.height(), outcome.claims.highest());
        let cannot_agree = agreed.is_none_or(|agreed| agreed >= outcome.wanted && !outcome.is_settled);
        let one_is_ahead = agreed < Some(outcome.wanted) && highest >= Some(outcome.wanted);
        let was_troubled = cannot_agree || one_is_ahead;
        let final_at = agreed.map(|agreed| head + outcome.wanted.saturating_sub(agreed));
        let rests_until = match agreed {
            Some(agreed) if outcome.is_settled => head + head.saturating_sub(agreed) / REST_PART,
            _ => 0,
        };
        let look = Look { at: now, head, final_at, rests_until, agreed, highest, was_troubled };
        let Some(last) = self.last_look.replace(look) else { return false };

        let moved_on = outcome.is_settled || (!cannot_agree && last.agreed.is_some() && agreed > last.agreed);
        // More than the longest pause has passed only if the clock jumped.
        let elapsed = now.saturating_sub(last.at).min(LONGEST_PAUSE * QUIET_CHAIN);
        self.waited = if outcome.is_settled { 0 } else { self.waited + elapsed };
        if moved_on {
            *self = Self { last_look: Some(look), has_moved_on: true, waited: self.waited, ..Self::default() };
            return false;
        }
        self.last_look = Some(Look { final_at: None, ..look });
        self.has_moved_on = false;
        self.still_for += elapsed;
        self.troubled_for = if was_troubled && last.was_troubled { self.troubled_for + elapsed } else { 0 };
        self.steps_ahead += u32::from(last.highest.is_some() && highest > last.highest);
        let is_abnormal = cannot_agree || self.steps_ahead >= STEPS_BEHIND;
        let patience = if is_abnormal { PATIENCE.min(limit) } else { limit / 4 };
        self.still_for >= limit || (was_troubled && self.troubled_for >= patience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Millis = 3_600_000;
    const WANTED: u64 = 1_000;

    /// The second at which it counts as stalled, and how many looks it took, when two providers claim these heights.
    fn stalls_at(claimed: impl Fn(u64) -> [Option<u64>; 2]) -> (Option<u64>, usize) {
        let (mut progress, mut looks) = (Progress::default(), 0);
        for second in 0..7_200 {
            if progress.is_due(WANTED, second, second * 1_000) {
                let outcome = Outcome { claims: &Claims::of(&claimed(second)), wanted: WANTED, is_settled: false };
                looks += 1;
                if progress.note(&outcome, second, HOUR, second * 1_000) {
                    return (Some(second), looks);
                }
            }
        }
        (None, looks)
    }

    #[test]
    fn finality_that_moves_on_slowly_has_not_stalled() {
        assert_eq!(stalls_at(|second| [Some(second / 384); 2]).0, None);
    }

    #[test]
    fn finality_that_follows_the_head_is_asked_for_seldom_and_yet_just_when_it_arrives() {
        let (mut progress, mut looks) = (Progress::default(), Vec::new());
        for second in 0..=100 {
            if progress.is_due(WANTED, second, second * 1_000) {
                let claims = Claims::of(&[Some(WANTED - 100 + second); 2]);
                progress.note(
                    &Outcome { claims: &claims, wanted: WANTED, is_settled: false },
                    second,
                    HOUR,
                    second * 1_000,
                );
                looks.push(second);
            }
        }
        assert_eq!(looks, [0, 2, 6, 18, 33, 48, 63, 78, 93, 100]);
    }

    #[test]
    fn a_stream_of_payments_is_settled_several_at_a_look() {
        let (mut progress, mut looks) = (Progress::default(), Vec::new());
        for second in 0..30 {
            if progress.is_due(WANTED + second, WANTED + 64 + second, second * 1_000) {
                let claims = Claims::of(&[Some(WANTED + second); 2]);
                let outcome = Outcome { claims: &claims, wanted: WANTED + second, is_settled: true };
                progress.note(&outcome, WANTED + 64 + second, HOUR, second * 1_000);
                looks.push(second);
            }
        }
        assert_eq!(looks, [0, 8, 16, 24]);
    }

    #[test]
    fn a_payment_that_is_found_in_a_block_already_final_does_not_wait_for_more_blocks() {
        let (mut progress, head) = (Progress::default(), WANTED + 64);
        let outcome = Outcome { claims: &Claims::of(&[Some(WANTED); 2]), wanted: WANTED - 9, is_settled: true };
        progress.note(&outcome, head, HOUR, 0);

        assert!(progress.is_due(WANTED, head, SHORTEST_PAUSE));
        assert!(!progress.is_due(WANTED + 1, head, SHORTEST_PAUSE));
    }

    #[test]
    fn finality_that_stands_still_everywhere_stalls_at_the_limit_and_is_asked_for_seldom() {
        let (second, looks) = stalls_at(|_| [Some(5); 2]);
        assert!((3_600..3_616).contains(&second.unwrap()) && looks < 300, "{second:?} {looks}");
    }

    #[test]
    fn a_provider_that_stands_still_or_fails_while_another_moves_on_stalls_it_soon() {
        assert!((20..25).contains(&stalls_at(|second| [Some(5), Some(WANTED + second)]).0.unwrap()));
        assert!((20..25).contains(&stalls_at(|_| [None, Some(WANTED)]).0.unwrap()));
    }

    #[test]
    fn a_provider_that_is_one_step_behind_gets_a_quarter_of_the_limit() {
        assert!((900..916).contains(&stalls_at(|_| [Some(5), Some(WANTED)]).0.unwrap()));
    }
}
