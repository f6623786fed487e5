//! What callers ask. A call carries its read's number wherever it has room, so that providers' calls can be traced to it.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{checks::Expected, world::World};
use crate::jsonrpc::{Call, Quantity};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    Head,
    LatestBlock,
    Balance,
    Block(u64),
    /// With no last block, it ends at `latest`.
    Logs {
        from: u64,
        to: Option<u64>,
    },
    PreconfirmedReceipt,
    Code,
}

/// A call that no provider can answer, by its caller's doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Poison {
    RunsForEver,
    Crashes,
    TimesOutInTheNode,
}

/// A read, and how things stood when it began.
#[derive(Debug)]
pub struct Read {
    pub question: Question,
    pub poison: Option<Poison>,
    pub is_batched: bool,
    pub started: Instant,
    pub shown: u64,
    pub reorgs: usize,
    pub expected: Expected,
    /// The calls that providers got for it, and the providers that failed it for no reason of its own.
    pub calls: usize,
    pub failed_at: Vec<usize>,
    pub answered_by: BTreeSet<usize>,
    /// How long the reply to the last of those calls could have been held back.
    pub time_to_spare: Option<Duration>,
}

impl Question {
    pub fn call(self, tag: usize) -> Call {
        let tagged = format!("0xca{tag:038x}");
        match self {
            Self::Head => Call::new("eth_blockNumber", ()),
            Self::LatestBlock => Call::new("eth_getBlockByNumber", ("latest", true)),
            Self::Balance => Call::new("eth_getBalance", (tagged, "latest")),
            Self::Block(number) => Call::new("eth_getBlockByNumber", (Quantity(number), true, tagged)),
            Self::Logs { from, to } => {
                let to = to.map_or(json!("latest"), |to| json!(Quantity(to)));
                Call::new("eth_getLogs", [json!({"address": tagged, "fromBlock": Quantity(from), "toBlock": to})])
            }
            Self::PreconfirmedReceipt => Call::new("eth_getTransactionReceipt", [tagged]),
            Self::Code => Call::new("eth_call", [json!({"address": tagged})]),
        }
    }
}

/// The read that a call to a provider was made for.
pub fn tag_of(call: &Value) -> Option<usize> {
    let params = &call["params"];
    let places = [&params[0], &params[0]["address"], &params[2]];
    let tagged = places.into_iter().find_map(|place| place.as_str()?.strip_prefix("0xca"))?;
    usize::from_str_radix(tagged, 16).ok()
}

impl World {
    /// Callers name the blocks that they were shown, as clients do, and sometimes the one after.
    pub fn pick_question(&mut self) -> Question {
        let shown = self.shown;
        let back = self.rng.u64(..14);
        match self.rng.u8(..16) {
            0..4 => Question::Head,
            4 => Question::LatestBlock,
            5..8 => Question::Balance,
            8 => Question::Code,
            9 => Question::PreconfirmedReceipt,
            _ if shown == 0 => Question::Head,
            10 => Question::Block(shown - back / 4),
            11 => Question::Block(shown + 1),
            12 => Question::Logs { from: shown - back, to: None },
            _ => Question::Logs { from: shown - back, to: Some(shown) },
        }
    }

    pub fn pick_poison(&mut self) -> (Question, Poison) {
        let heavy = Question::Logs { from: 10, to: Some(11) };
        let question = self.rng.choice([Question::Code, heavy]).unwrap();
        (question, self.rng.choice([Poison::RunsForEver, Poison::Crashes, Poison::TimesOutInTheNode]).unwrap())
    }

    /// Returns the read's number.
    pub fn begin(&mut self, question: Question, poison: Option<Poison>) -> usize {
        let tag = self.reads.len();
        self.note(format_args!("read {tag} begins: {question:?}, {poison:?}"));
        self.reads.push(Read {
            question,
            poison,
            is_batched: false,
            started: Instant::now(),
            shown: self.shown,
            reorgs: self.chain.reorgs.len(),
            expected: self.expect(question),
            calls: 0,
            failed_at: Vec::new(),
            answered_by: BTreeSet::new(),
            time_to_spare: None,
        });
        tag
    }
}
