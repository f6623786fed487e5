//! What was done for one request, step by step. The request log and the traces are made from it.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::Instant;

/// A large batch or a split log query can take thousands of steps. Past this many, only steps that fail are kept, and
/// no more than as many again.
const MOST_STEPS: usize = 32;

#[derive(Default)]
pub struct Trail(Mutex<Steps>);

#[derive(Clone, Default)]
pub struct Steps {
    /// Most requests take one.
    pub kept: SmallVec<[Step; 1]>,
    pub omitted: usize,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub work: Work,
    pub began: Instant,
    /// `None` while it runs.
    pub ended: Option<Instant>,
    /// An attempt's, once it has one.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug)]
pub enum Work {
    /// One request to a provider, with the method of its first call.
    Attempt {
        provider: Arc<str>,
        method: &'static str,
        calls: usize,
    },
    Store(&'static str),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub verdict: &'static str,
    /// Whether it is the provider that did wrong.
    pub is_failure: bool,
    pub cause: Option<Arc<str>>,
}

/// A step that ends when this is dropped.
pub struct Running<'a> {
    trail: &'a Trail,
    /// `Err` holds a step that there was no room for.
    place: Result<usize, Box<Step>>,
    ended: Option<Instant>,
    outcome: Option<Outcome>,
}

impl Step {
    /// The label of the outcome. An attempt that has no outcome lost a race, or its caller hung up.
    pub fn verdict(&self) -> &'static str {
        self.outcome.as_ref().map_or("unfinished", |outcome| outcome.verdict)
    }
}

impl Trail {
    pub fn begin(&self, work: Work, began: Instant) -> Running<'_> {
        let step = Step { work, began, ended: None, outcome: None };
        let steps = &mut *self.0.lock();
        let place = if steps.kept.len() < MOST_STEPS {
            steps.kept.push(step);
            Ok(steps.kept.len() - 1)
        } else {
            steps.omitted += 1;
            Err(Box::new(step))
        };
        Running { trail: self, place, ended: None, outcome: None }
    }

    /// The answer that `provider` gave last has been judged further.
    pub fn overrule(&self, provider: &str, outcome: Outcome) {
        let is_its_answer = |step: &&mut Step| {
            step.outcome.is_some() && matches!(&step.work, Work::Attempt { provider: name, .. } if **name == *provider)
        };
        if let Some(step) = self.0.lock().kept.iter_mut().rfind(is_its_answer) {
            step.outcome = Some(outcome);
        }
    }

    /// Whether a provider failed, or another had to answer for it.
    pub fn has_failure(&self) -> bool {
        let steps = self.0.lock();
        let outcomes =
            steps.kept.iter().filter(|step| matches!(step.work, Work::Attempt { .. })).map(|step| &step.outcome);
        let was_overtaken = outcomes.clone().skip_while(|outcome| outcome.is_some()).any(Option::is_some);
        was_overtaken || outcomes.flatten().any(|outcome| outcome.is_failure)
    }

    pub fn steps(&self) -> Steps {
        self.0.lock().clone()
    }
}

impl Running<'_> {
    pub fn end(mut self, outcome: Option<Outcome>, now: Instant) {
        (self.outcome, self.ended) = (outcome, Some(now));
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let steps = &mut *self.trail.0.lock();
        let ended = Some(self.ended.unwrap_or_else(Instant::now));
        let outcome = self.outcome.take();
        match &self.place {
            Ok(place) => (steps.kept[*place].ended, steps.kept[*place].outcome) = (ended, outcome),
            Err(step)
                if outcome.as_ref().is_some_and(|outcome| outcome.is_failure) && steps.kept.len() < 2 * MOST_STEPS =>
            {
                steps.omitted -= 1;
                steps.kept.push(Step { ended, outcome, ..Step::clone(step) });
            }
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trail_is_bounded_and_still_shows_a_late_failure() {
        let trail = Trail::default();
        for step in 0..1000 {
            let work = Work::Attempt { provider: "a".into(), method: "eth_call", calls: 1 };
            let outcome = Outcome { verdict: "", is_failure: step == 900, cause: None };
            trail.begin(work, Instant::now()).end(Some(outcome), Instant::now());
            assert_eq!(trail.has_failure(), step >= 900);
        }
        let Steps { kept, omitted } = trail.steps();
        assert_eq!((kept.len(), omitted), (33, 967));
    }
}
