//! The count of one vote: whom to ask next, and whether the bar is reached. It has no I/O, clock or lock.
//!
//! Nothing here looks at who is down. A provider that gives no answer is simply not counted, so no outage lowers the bar.

use std::sync::Arc;

use super::Bar;
use crate::check::Fingerprint;

#[derive(Clone, Debug, PartialEq)]
pub enum Ballot {
    Unasked,
    Running,
    /// It is taking so long that another provider is asked in its place.
    Overdue,
    Absent,
    Cast(Fingerprint),
    /// An error, or an answer that fails a proof. It counts only if no provider has anything better.
    Weak(Fingerprint),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Ask(usize),
    Wait,
    /// The voters that agree, from the one whose answer is to be served.
    Won(Vec<usize>),
    Lost,
}

pub struct Tally<'a> {
    pub bar: &'a Bar,
    /// In the order of asking.
    pub voters: Vec<Arc<str>>,
    pub ballots: Vec<Ballot>,
}

impl Ballot {
    pub fn fingerprint(&self) -> Option<&Fingerprint> {
        if let Self::Cast(fingerprint) | Self::Weak(fingerprint) = self { Some(fingerprint) } else { None }
    }

    fn is_like(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Cast(one), Self::Cast(other)) | (Self::Weak(one), Self::Weak(other)) if one.is_like(other))
    }
}

impl<'a> Tally<'a> {
    pub fn new(bar: &'a Bar, voters: Vec<Arc<str>>) -> Self {
        Self { bar, ballots: vec![Ballot::Unasked; voters.len()], voters }
    }

    pub fn next(&self) -> Step {
        let has = |kind: fn(&Ballot) -> bool| self.ballots.iter().any(kind);
        if let Some(winners) = self.winners(|ballot| matches!(ballot, Ballot::Cast(_))) {
            return Step::Won(winners);
        }
        // No other provider can stand in for one that the bar requires, so it is waited for even when overdue.
        let is_coming = |voter: usize| match self.ballots[voter] {
            Ballot::Overdue => self.bar.requires(&self.voters[voter]),
            ref ballot => *ballot == Ballot::Running,
        };
        let is_open = |voter: usize| matches!(self.ballots[voter], Ballot::Unasked | Ballot::Running | Ballot::Overdue);
        let is_cast = |ballot: &Ballot| matches!(ballot, Ballot::Cast(_));
        let may_settle = !has(|ballot| matches!(ballot, Ballot::Cast(_))) && self.could_win(|_| true, is_open);
        if !self.could_win(is_cast, is_open) && !may_settle {
            return Step::Lost;
        }
        if !self.could_win(is_cast, is_coming)
            && let Some(voter) = self.best_unasked()
        {
            return Step::Ask(voter);
        }
        match self.winners(|_| may_settle) {
            Some(winners) if !has(|ballot| *ballot == Ballot::Running) => Step::Won(winners),
            _ => Step::Wait,
        }
    }

    pub fn names(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<Arc<str>> {
        (0..self.voters.len()).filter(|voter| is_wanted(*voter)).map(|voter| self.voters[voter].clone()).collect()
    }

    fn winners(&self, counts: impl Fn(&Ballot) -> bool) -> Option<Vec<usize>> {
        let is_met = |ballot: &&Ballot| self.bar.is_met_by(&self.names(|voter| self.ballots[voter].is_like(ballot)));
        let winning = self.ballots.iter().filter(|ballot| counts(ballot)).find(is_met)?;
        let mut winners: Vec<_> =
            (0..self.voters.len()).filter(|voter| self.ballots[*voter].is_like(winning)).collect();
        // The first winner's answer is served, with the members that were not compared, so a required provider goes
        // first. Among the rest, a revert without data goes before one whose data not every winner gave.
        winners.sort_by_key(|voter| {
            let has_data = self.ballots[*voter].fingerprint() != Some(&Fingerprint::Revert(None));
            (!self.bar.requires(&self.voters[*voter]), has_data)
        });
        Some(winners)
    }

    /// Whether an answer that `counts`, or a new one, would reach the bar if all that `may_join` gave it.
    fn could_win(&self, counts: impl Fn(&Ballot) -> bool, may_join: impl Fn(usize) -> bool) -> bool {
        let mut answers = self.ballots.iter().filter(|ballot| counts(ballot)).chain([&Ballot::Absent]);
        answers.any(|answer| {
            self.bar.is_met_by(&self.names(|voter| may_join(voter) || self.ballots[voter].is_like(answer)))
        })
    }

    /// The voter to ask next: one that the bar requires, or else one that is independent of those already heard.
    fn best_unasked(&self) -> Option<usize> {
        let is_heard =
            |voter: usize| self.ballots[voter] == Ballot::Running || self.ballots[voter].fingerprint().is_some();
        let count_with = |next| self.bar.count(&self.names(|voter| voter == next || is_heard(voter)));
        let unasked = (0..self.voters.len()).filter(|voter| self.ballots[*voter] == Ballot::Unasked);
        unasked.rev().max_by_key(|voter| (self.bar.requires(&self.voters[*voter]), count_with(*voter)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each provider is a letter, with the same source as its capital, and what it says: a digit for a result, `e` for an
    /// error, `-` for a failure and `.` for silence. Returns who was asked, and who won.
    fn vote(providers: usize, including: &str, says: &str) -> String {
        let says: Vec<_> = says.split(' ').map(|word| word.split_at(1)).collect();
        let names: Vec<Arc<str>> = says.iter().map(|(name, _)| (*name).into()).collect();
        let sources: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
        let sources: Vec<_> = names.iter().zip(&sources).map(|(name, source)| (name, source.as_str())).collect();
        let bar = Bar::new(providers, including.split_whitespace().map(Into::into).collect(), &sources);
        let mut tally = Tally::new(&bar, names.clone());
        let mut asked = String::new();
        loop {
            match tally.next() {
                Step::Ask(voter) => {
                    tally.ballots[voter] = Ballot::Running;
                    asked += &names[voter];
                }
                Step::Wait => {
                    let Some(voter) = tally.ballots.iter().position(|ballot| *ballot == Ballot::Running) else {
                        return format!("{asked}: waits");
                    };
                    tally.ballots[voter] = match says[voter].1 {
                        "-" => Ballot::Absent,
                        "." => Ballot::Overdue,
                        "e" => Ballot::Weak(Fingerprint::Error),
                        digit => Ballot::Cast(Fingerprint::Result([digit.as_bytes()[0]; 32])),
                    };
                }
                Step::Won(winners) => {
                    return format!("{asked}: {}", winners.iter().map(|voter| &*names[*voter]).collect::<String>());
                }
                Step::Lost => return format!("{asked}: lost"),
            }
        }
    }

    #[test]
    fn further_providers_are_asked_only_for_a_dispute_a_failure_or_silence() {
        assert_eq!(vote(2, "", "a1 b1 c1"), "ab: ab");
        assert_eq!(vote(2, "", "a2 b1 c1 d1"), "abc: bc");
        assert_eq!(vote(2, "", "a- b1 c1 d1"), "abc: bc");
        assert_eq!(vote(2, "", "a1 b. c1 d1"), "abc: ac");
    }

    #[test]
    fn no_outage_lowers_the_bar() {
        assert_eq!(vote(2, "", "a1 b- c-"), "abc: lost");
        assert_eq!(vote(2, "", "a1 b. c-"), "abc: waits");
        assert_eq!(vote(3, "", "a1 b1 c2"), "abc: lost");
        assert_eq!(vote(3, "", "a1 b1"), ": lost");
    }

    #[test]
    fn two_that_lie_alike_lose_only_to_a_provider_that_is_required() {
        assert_eq!(vote(2, "", "a2 b2 c1"), "ab: ab");
        assert_eq!(vote(2, "c", "a2 b2 c1"), "cab: lost");
        assert_eq!(vote(2, "c", "a2 b2 c-"), "ca: lost");
        assert_eq!(vote(2, "c", "a2 b1 c1"), "cab: cb");
    }

    #[test]
    fn providers_of_one_source_count_once() {
        assert_eq!(vote(2, "", "a1 A1 b1"), "ab: ab");
        assert_eq!(vote(2, "", "a2 A2 b1"), "abA: lost");
        assert_eq!(vote(2, "", "a- A1 b1"), "abA: Ab");
    }

    #[test]
    fn an_error_is_agreed_on_only_if_nobody_has_a_result() {
        assert_eq!(vote(2, "", "ae be ce"), "abc: abc");
        assert_eq!(vote(2, "", "ae be c1"), "abc: lost");
        assert_eq!(vote(2, "", "ae be c1 d1"), "abcd: cd");
    }
}
