//! Asking several providers one question, for answers that cannot be taken back (W7).

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};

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
    /// Two providers gave this answer.
    Agreed(T),
    /// At most one provider gave an answer. `complete` if each of the others lacks it, so that asking again is no use.
    Unconfirmed { answer: Option<T>, complete: bool },
    /// There were several answers, and no two alike.
    Disputed,
}

/// Asks the first two providers, and then one more at a time until two answer alike.
pub async fn agreement<'a, T: PartialEq, F: Future<Output = Testimony<T>>>(
    providers: &'a [Arc<str>],
    ask: impl Fn(&'a Arc<str>) -> F,
) -> Agreement<T> {
    let mut unasked = providers.iter();
    let mut asking: FuturesUnordered<_> = unasked.by_ref().take(2).map(&ask).collect();
    let (mut answers, mut complete) = (Vec::new(), !providers.is_empty());
    while let Some(testimony) = asking.next().await {
        let is_first_answer = answers.is_empty() && matches!(testimony, Testimony::Says(_));
        match testimony {
            Testimony::Says(answer) if answers.contains(&answer) => return Agreement::Agreed(answer),
            Testimony::Says(answer) => answers.push(answer),
            Testimony::Lacks => {}
            Testimony::Silent => complete = false,
        }
        if !is_first_answer {
            asking.extend(unasked.next().map(&ask));
        }
    }
    if answers.len() > 1 { Agreement::Disputed } else { Agreement::Unconfirmed { answer: answers.pop(), complete } }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::FutureExt;

    use super::{Agreement::*, Testimony::*, *};

    /// The outcome, and how many providers were asked.
    fn hear(testimonies: &[Testimony<u8>]) -> (Agreement<u8>, usize) {
        let providers: Vec<Arc<str>> = (0..testimonies.len()).map(|place| place.to_string().into()).collect();
        let asked = Cell::new(0);
        let ask = |provider: &Arc<str>| {
            asked.set(asked.get() + 1);
            std::future::ready(testimonies[provider.parse::<usize>().unwrap()])
        };
        (agreement(&providers, ask).now_or_never().unwrap(), asked.get())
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
