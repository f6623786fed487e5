//! The text of a request. Large params are sent from where their caller's request lies, and are never copied whole.

use std::{
    collections::VecDeque,
    convert::Infallible,
    iter,
    mem::take,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use crate::jsonrpc::Call;

/// A request is copied together up to about this size. A connection, too, copies what it is given at one time.
const PIECE: usize = 64 * 1024;

#[derive(Clone, Default)]
pub struct Body {
    /// The first piece. It is all of an ordinary request, so `rest` then allocates nothing.
    first: Bytes,
    rest: VecDeque<Bytes>,
}

impl Body {
    /// Asks for `calls`, under ids that count up from `first_id`.
    pub fn of(calls: &[Call], first_id: u64) -> Self {
        let size: usize = calls.iter().map(|call| 64 + call.name().len() + call.size()).sum();
        let mut body = Self::default();
        let mut text = Vec::with_capacity(size.min(PIECE));
        for (id, call) in (first_id..).zip(calls) {
            if calls.len() > 1 {
                text.push(if id == first_id { b'[' } else { b',' });
            }
            call.write_start(id, &mut text);
            // Params are always there, since some nodes insist on them.
            match call.params.as_ref().map(|params| params.as_bytes()) {
                None => text.extend_from_slice(b"[]"),
                Some(params) if params.len() < PIECE / 16 || size <= PIECE => text.extend_from_slice(params),
                Some(params) => {
                    body.push(take(&mut text).into());
                    body.push(params.clone());
                }
            }
            text.push(b'}');
        }
        if calls.len() > 1 {
            text.push(b']');
        }
        body.push(text.into());
        body
    }

    fn push(&mut self, piece: Bytes) {
        if self.first.is_empty() { self.first = piece } else { self.rest.push_back(piece) }
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        iter::once(&self.first).chain(&self.rest).map(|piece| &piece[..])
    }

    pub fn size(&self) -> usize {
        self.pieces().map(<[u8]>::len).sum()
    }

    #[cfg(any(test, fuzzing))]
    pub fn to_vec(&self) -> Vec<u8> {
        self.pieces().collect::<Vec<_>>().concat()
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.first.is_empty() {
            let Some(next) = self.rest.pop_front() else { return Poll::Ready(None) };
            self.first = next;
        }
        let piece = if self.first.len() > PIECE { self.first.split_to(PIECE) } else { take(&mut self.first) };
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_empty() && self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.size() as u64)
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn large_params_are_sent_whole_and_from_where_they_lie() {
        let large = "x".repeat(3 * PIECE);
        let calls = [Call::new("a", ()), Call::new("b", [&large]), Call::new("c", [1])];
        let body = Body::of(&calls, 7);

        let params = calls[1].params.as_ref().unwrap().as_bytes();
        assert!(body.pieces().any(|piece| piece.as_ptr() == params.as_ptr()));
        let sent: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
        let call = |id, method, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        assert!(sent == json!([call(7, "a", json!([])), call(8, "b", json!([large])), call(9, "c", json!([1]))]));
    }
}
