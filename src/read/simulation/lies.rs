//! What a lying provider does to an honest node's answers, and R6: that no caller gets one of them.

use serde_json::{Value, json};

use super::{
    callers::Question,
    node::{hash, number},
    world::World,
};
use crate::jsonrpc::{Quantity, Reply};

/// No honest answer has this member. Agreement compares it, and the checks know nothing of it.
const MARK: &str = "miner";
const FALSE_BALANCE: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lie {
    // These contradict themselves or the request.
    AnotherBlock,
    RepeatsALog,
    ReversesLogs,
    ForeignLog,
    // Only agreement catches these.
    LeavesOutALog,
    AnotherFork,
    FalseState,
}

impl Lie {
    pub const FLAWED: [Self; 4] = [Self::AnotherBlock, Self::RepeatsALog, Self::ReversesLogs, Self::ForeignLog];
    pub const SUBTLE: [Self; 3] = [Self::LeavesOutALog, Self::AnotherFork, Self::FalseState];

    /// `is_by_number` if the call names a block by its number.
    pub fn tell(self, result: &mut Value, is_by_number: bool) {
        match (self, result) {
            (Self::AnotherBlock, Value::Object(block)) if is_by_number && block.contains_key("number") => {
                block["number"] = json!(Quantity(number(&block["number"]).unwrap() - 1));
                block.insert(MARK.into(), json!("0x01"));
            }
            (Self::AnotherFork, Value::Object(block)) if block.contains_key("number") => {
                block["hash"] = json!(hash(usize::MAX - number(&block["number"]).unwrap() as usize));
                block.insert(MARK.into(), json!("0x01"));
            }
            (Self::FalseState, result @ Value::String(_)) => *result = json!(Quantity(FALSE_BALANCE)),
            (Self::LeavesOutALog, Value::Array(logs)) if !logs.is_empty() => drop(logs.remove(0)),
            (Self::RepeatsALog | Self::ReversesLogs | Self::ForeignLog, Value::Array(logs)) if logs.len() > 1 => {
                logs[0][MARK] = json!("0x01");
                match self {
                    Self::RepeatsALog => logs.insert(0, logs[0].clone()),
                    Self::ReversesLogs => logs.reverse(),
                    _ => logs[0]["address"] = json!(format!("0x{:040x}", 1)),
                }
            }
            _ => {}
        }
    }
}

impl World {
    /// A log that is left out shows in the check of R5.
    pub fn check_truth(&mut self, tag: usize, reply: &Reply, result: &Value) {
        let read = &self.reads[tag];
        let is_traced = !matches!(read.question, Question::Head | Question::LatestBlock);
        let witnesses = read.answered_by.clone();
        let items = result.as_array().map_or(std::slice::from_ref(result), Vec::as_slice);
        if items.iter().any(|item| item.get(MARK).is_some() || number(item) == Some(FALSE_BALANCE)) {
            self.violate(format_args!("R6: a lie was served: read {tag}"));
        }
        let Some(agreement) = self.agreement else { return };
        let has_required = agreement.including.is_none_or(|required| witnesses.contains(&required));
        // Logs of no blocks at all need no call that carries the read's number.
        let is_short = is_traced && !items.is_empty() && (witnesses.len() < 2 || !has_required);
        if is_short || reply.agreed.as_ref().is_none_or(|agreed| agreed.count < 2) {
            self.violate(format_args!("R6: too few providers agreed: read {tag}"));
        }
        self.seen.insert("agreed answer");
        self.seen.extend(reply.agreed.as_ref().filter(|agreed| !agreed.outvoted.is_empty()).map(|_| "outvoted"));
    }
}
