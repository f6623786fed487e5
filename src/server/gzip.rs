//! Compresses a large reply as it is written, so that no second copy of it is held.

use std::{io::Write, mem::take};

use axum::{
    body::{Body, HttpBody},
    response::Response,
};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::stream::try_unfold;
use http::{
    HeaderMap, HeaderValue,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, VARY},
};
use http_body_util::BodyExt;
use tokio::task::yield_now;

/// Other calls get their turn after this much.
const PIECE: usize = 64 * 1024;

pub fn is_accepted(headers: &HeaderMap) -> bool {
    let codings = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    codings.flat_map(|list| list.split(',')).any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        let is_refused = weight.split_once('=').is_some_and(|(_, weight)| weight.trim().parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

/// Leaves a reply of up to `above` bytes as it is.
pub fn compress(mut response: Response, above: u64) -> Response {
    if response.body().size_hint().lower() <= above {
        return response;
    }
    response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    response.headers_mut().append(VARY, HeaderValue::from_static("accept-encoding"));
    response.map(|body| {
        let encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
        Body::from_stream(try_unfold(Compressing { body, unread: Bytes::new(), encoder }, Compressing::next))
    })
}

struct Compressing {
    body: Body,
    unread: Bytes,
    /// `None` once all of it has been given out.
    encoder: Option<GzEncoder<Vec<u8>>>,
}

impl Compressing {
    async fn next(mut self) -> Result<Option<(Vec<u8>, Self)>, axum::BoxError> {
        let Some(mut encoder) = self.encoder.take() else { return Ok(None) };
        let mut room = PIECE;
        while room > 0 {
            if self.unread.is_empty() {
                let Some(frame) = self.body.frame().await else { return Ok(Some((encoder.finish()?, self))) };
                self.unread = frame?.into_data().unwrap_or_default();
            }
            let piece = self.unread.split_to(self.unread.len().min(room));
            encoder.write_all(&piece)?;
            room -= piece.len();
        }
        yield_now().await;
        Ok(Some((take(encoder.get_mut()), Self { encoder: Some(encoder), ..self })))
    }
}
