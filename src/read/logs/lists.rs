//! Makes one list of several, within the limits on replies.

use crate::{
    buffers::Overflow,
    jsonrpc::{Call, Json, LogList, Payload, Reason, Reply},
    read::Reader,
};

impl Reader {
    pub(in crate::read) fn join_lists<'a>(&self, lists: impl IntoIterator<Item = &'a Json>) -> Result<Json, Reply> {
        let mut joined = self.limits.buffers.start(self.limits.max_size);
        let mut opener = b"[";
        for list in lists {
            let text = list.as_bytes();
            let items = text.get(1..text.len() - 1).unwrap_or_default().trim_ascii();
            if !items.is_empty() {
                joined.push(opener).and_then(|()| joined.push(items)).map_err(|overflow| self.overflow(overflow))?;
                opener = b",";
            }
        }
        joined.push(if opener == b"[" { b"[]" } else { b"]" }).map_err(|overflow| self.overflow(overflow))?;
        Ok(Json::assembled(joined.into_bytes()))
    }

    /// Whether lists that each passed the checks contradict each other, now that they are one.
    pub(in crate::read) fn has_block_twice(&self, call: &Call, joined: &Reply) -> bool {
        let logs = joined.payload.result().filter(|_| self.chain.config().checks);
        logs.and_then(|logs| LogList::read(call, logs.as_bytes())?.repeated_block()).is_some()
    }

    pub(in crate::read) fn overflow(&self, overflow: Overflow) -> Reply {
        match overflow {
            Overflow::Total => {
                Reply::unavailable(Reason::MaxBuffered, "the gateway has no buffer free for the logs (max_buffered)")
            }
            Overflow::Body => {
                let message =
                    format!("the logs are past the limit of {} bytes; ask for fewer blocks", self.limits.max_size);
                Reply::local(Payload::past_limit(Reason::MaxReplySize, message))
            }
        }
    }
}
