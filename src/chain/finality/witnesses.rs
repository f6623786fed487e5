//! Asking several providers one question, for answers that cannot be taken back (W7).

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};

use crate::chain::Bar;

/// What one provider had to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Testimony<T> {
    Says(T),
    /// It answered, and does not have what was asked for.
    Lacks,
    /// It gave no answer this time.
    Silent,
}

impl<T> Testimony<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Testimony<U> {
        match self {
            Self::Says(answer) => Testimony::Says(change(answer)),
            Self::Lacks => Testimony::Lacks,
            Self::Silent => Testimony::Silent,
        }
    }

    /// An answer of which `read` makes nothing is as good as none.
    pub fn filter_map<U>(self, read: impl FnOnce(T) -> Option<U>) -> Testimony<U> {
        match self.map(read) {
            Testimony::Says(Some(answer)) => Testimony::Says(answer),
            Testimony::Says(None) | Testimony::Lacks => Testimony::Lacks,
            Testimony::Silent => Testimony::Silent,
        }
    }
}

/// What came of asking providers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement<T> {
    /// Enough providers gave this answer.
    Agreed(T),
    /// Too few providers gave an answer. `complete` if each of the others lacks it, so that asking again is no use.
    Unconfirmed { answer: Option<T>, complete: bool },
    /// There were several answers, and too few alike.
    Disputed,
}

/// Whether these reach the bar, or with no bar are two.
pub fn are_enough(providers: &[Arc<str>], bar: Option<&Bar>) -> bool {
    bar.map_or(providers.len() >= 2, |bar| bar.is_met_by(providers))
}

/// Asks the first two providers, and then one more at a time until enough answer alike.
pub async fn agreement<'a, T: PartialEq, F: Future<Output = Testimony<T>>>(
    providers: &'a [Arc<str>],
    bar: Option<&Bar>,
    ask: impl Fn(&'a Arc<str>) -> F,
) -> Agreement<T> {
    let ask = |provider: &'a Arc<str>| ask(provider).map(move |testimony| (provider.clone(), testimony));
    let mut unasked = providers.iter();
    let mut asking: FuturesUnordered<_> = unasked.by_ref().take(2).map(&ask).collect();
    let mut answers = Vec::<(T, Vec<Arc<str>>)>::new();
    let mut complete = !providers.is_empty();
    while let Some((provider, testimony)) = asking.next().await {
        let is_first_answer = answers.is_empty() && matches!(testimony, Testimony::Says(_));
        match testimony {
            Testimony::Says(answer) => {
                let known = answers.iter().position(|(other, _)| *other == answer);
                let (answer, mut witnesses) = known.map_or((answer, Vec::new()), |known| answers.swap_remove(known));
                witnesses.push(provider);
                if are_enough(&witnesses, bar) {
                    return Agreement::Agreed(answer);
                }
                answers.push((answer, witnesses));
            }
            Testimony::Lacks => {}
            Testimony::Silent => complete = false,
        }
        if !is_first_answer {
            asking.extend(unasked.next().map(&ask));
        }
    }
    match answers.pop() {
        Some(_) if !answers.is_empty() => Agreement::Disputed,
        answer => Agreement::Unconfirmed { answer: answer.map(|(answer, _)| answer), complete },
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::{Agreement::*, Testimony::*, *};

    /// The outcome, and how many providers were asked.
    fn hear(testimonies: &[Testimony<u8>]) -> (Agreement<u8>, usize) {
        let providers: Vec<Arc<str>> = (0..testimonies.len()).map(|place| place.to_string().into()).collect();
        let asked = Cell::new(0);
        let ask = |provider: &Arc<str>| {
            asked.set(asked.get() + 1);
            std::future::ready(testimonies[provider.parse::<usize>().unwrap()])
        };
        (agreement(&providers, None, ask).now_or_never().unwrap(), asked.get())
    }

    #[test]
    fn further_providers_are_asked_only_until_two_agree() {
        assert_eq!(hear(&[Says(1), Says(1), Says(2)]), (Agreed(1), 2));
        assert_eq!(hear(&[Says(2), Says(1), Says(1), Says(2)]), (Agreed(1), 3));
        assert_eq!(hear(&[Silent, Lacks, Says(1), Says(1)]), (Agreed(1), 4));
        assert_eq!(hear(&[Says(1), Says(2), Silent]), (Disputed, 3));
    }

    #[test]
    fn a_lone_answer_says_whether_another_could_still_come() {
        assert_eq!(hear(&[Says(1)]).0, Unconfirmed { answer: Some(1), complete: true });
        assert_eq!(hear(&[Lacks, Says(1)]).0, Unconfirmed { answer: Some(1), complete: true });
        assert_eq!(hear(&[Says(1), Silent]).0, Unconfirmed { answer: Some(1), complete: false });
        assert_eq!(hear(&[]).0, Unconfirmed { answer: None, complete: false });
    }
}
