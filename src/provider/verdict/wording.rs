//! The table of what nodes and providers say, which is in `wordings.toml`.
//!
//! The table is parsed at the first error. A meaning's patterns are compiled only when a verdict first asks for them.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, OnceLock},
};

use regex::{Match, Regex, RegexBuilder};
use serde::Deserialize;

macro_rules! meanings {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A kind of thing that an error can say. Each has a list of rules in the table.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Meaning {
            $($(#[$doc])* $name,)*
        }

        #[cfg(test)]
        const MEANINGS: &[Meaning] = &[$(Meaning::$name),*];
    };
}

meanings! {
    Revert,
    /// What any node would say to this call.
    CallersError,
    OutOfGas,
    /// A limit that this node's operator chose.
    OwnSetting,
    /// The request is said to be badly formed.
    BadRequest,
    /// `eth_simulateV1` was given a simulation that cannot run.
    BadSimulation,
    /// A plan's allowance is spent, and waiting seconds will not bring it back.
    Quota,
    Throttled,
    /// Codes that some providers use for throttling, and some nodes for what is wrong with one call.
    ThrottleCode,
    /// A limit or a ban on one sender. The provider still serves the others.
    SenderRefused,
    Unauthorized,
    Pruned,
    Behind,
    /// The node is still catching up with the chain, and takes no transactions.
    Syncing,
    /// The node is not sure of the cause that it names.
    Guess,
    Timeout,
    TooLarge,
    Unsupported,
    /// Something broke on the way, so the call may have been carried out.
    Fault,
    /// A node failed on its way to the sequencer, which may have the transaction.
    ForwardingFault,
    /// Not Erigon's `INTERNAL_ERROR`, which is its label for an ordinary refusal.
    Internal,
    TxKnown,
    /// A synchronous send was pooled, but not mined in time.
    NotMinedInTime,
    TxNonceLow,
    TxNonceHigh,
    /// No node would take it.
    TxInvalid,
    /// This node will not take it now; another may.
    TxDeclined,
}

static TABLE: LazyLock<BTreeMap<Meaning, Rules>> =
    LazyLock::new(|| toml::from_str(include_str!("wordings.toml")).expect("the table is valid"));

#[derive(Deserialize)]
#[serde(transparent)]
struct Rules {
    list: Vec<Rule>,
    /// All of the list's patterns as one, or `None` if it has only codes.
    #[serde(skip)]
    regex: OnceLock<Option<Regex>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    pattern: Option<String>,
    code: Option<i64>,
    last_code: Option<i64>,
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for the table's readers"))]
    source: String,
}

impl Meaning {
    /// The phrases with this meaning in `wording`, which is in lower case.
    pub fn phrases_in(self, wording: &str) -> impl Iterator<Item = Match<'_>> {
        let rules = &TABLE[&self];
        let regex = rules.regex.get_or_init(|| {
            let patterns: Vec<_> = rules.list.iter().filter_map(|rule| rule.pattern.as_deref()).collect();
            (!patterns.is_empty()).then(|| any_of(&patterns))
        });
        regex.iter().flat_map(move |regex| regex.find_iter(wording))
    }

    pub fn has_code(self, code: i64) -> bool {
        let mut ranges = TABLE[&self].list.iter().filter_map(|rule| Some(rule.code?..=rule.last_code.or(rule.code)?));
        ranges.any(|range| range.contains(&code))
    }
}

/// In a pattern, `~` is any printable character. ASCII classes keep the compiled patterns small.
pub fn any_of(patterns: &[&str]) -> Regex {
    RegexBuilder::new(&patterns.join("|").replace("~", "[ -~]")).unicode(false).build().expect("the patterns are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_meaning_has_rules_and_every_rule_compiles_and_has_a_source() {
        for meaning in MEANINGS {
            let rules = TABLE.get(meaning).map_or(&[][..], |rules| &rules.list);
            assert!(!rules.is_empty(), "{meaning:?} has no rules");
            assert_eq!(meaning.phrases_in("").count(), 0, "{meaning:?} matches any error");
            for rule in rules {
                assert!(!rule.source.trim().is_empty(), "{rule:?} has no source");
                match (&rule.pattern, rule.code, rule.last_code) {
                    (Some(pattern), None, None) => assert!(!any_of(&[pattern]).is_match(""), "{rule:?}"),
                    (None, Some(code), _) => assert!(meaning.has_code(code), "{rule:?} has an empty range"),
                    _ => panic!("{rule:?} must have either a pattern or a code"),
                }
            }
        }
    }
}
