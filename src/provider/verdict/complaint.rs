//! What an error that counts as an answer complains of. Some complaints are true of one node only.

use super::{Error, wording::Meaning};
use crate::jsonrpc::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Complaint {
    /// The outcome of code that ran.
    Revert,
    /// The gas ran out: the caller's, or the most that this node allows a call.
    OutOfGas,
    OwnSetting,
    BadRequest,
    Other,
}

pub fn complaint(error: &Json) -> Complaint {
    let Error { code, wording, has_revert_data } = Error::read(error);
    let means = |meaning: Meaning| {
        code.is_some_and(|code| meaning.has_code(code)) || meaning.phrases_in(&wording).next().is_some()
    };
    let kinds = [
        (Meaning::Revert, Complaint::Revert),
        (Meaning::OutOfGas, Complaint::OutOfGas),
        (Meaning::OwnSetting, Complaint::OwnSetting),
        (Meaning::BadRequest, Complaint::BadRequest),
    ];
    let found = kinds.into_iter().find(|(meaning, _)| has_revert_data || means(*meaning));
    found.map_or(Complaint::Other, |(_, complaint)| complaint)
}
