//! One HTTP request's way through a provider: logged, matched against the rules, then answered.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use alloy::primitives::keccak256;
use axum::{body::Body, response::Response};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::{StreamExt, stream};
use http::request::Parts;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Call, Fault, Shared, quirks::Quirks, view::View};

static SEQUENCE: AtomicU64 = AtomicU64::new(0);

/// An error closes the connection without a reply.
pub(super) async fn respond(shared: Arc<Shared>, connection: usize, http: Parts, body: Bytes) -> io::Result<Response> {
    // What is not JSON holds no calls, and is the node's to refuse.
    let calls = parse(connection, http, &body).unwrap_or_default();
    shared.log.lock().extend(calls.iter().cloned());
    let (mut faults, view, quirks) = {
        let mut behaviour = shared.behaviour.lock();
        if let Some(cap) = behaviour.batch_cap.filter(|cap| calls.len() > *cap) {
            let error = json!({"code": -32600, "message": format!("batch limit {cap} exceeded")});
            return Ok(response(200, &[], json!({"jsonrpc": "2.0", "id": null, "error": error}).to_string()));
        }
        if let Some((nodes, random)) = &mut behaviour.nodes {
            let lag = random.u64(..*nodes);
            behaviour.view.lag = lag;
        }
        let faults = calls.iter().map(|call| behaviour.rules.iter_mut().find_map(|rule| rule.strike(call)));
        (faults.collect::<Vec<_>>(), behaviour.view, behaviour.quirks.clone())
    };
    for fault in faults.iter_mut().flatten() {
        if let Fault::After(gate, then) = fault.clone() {
            gate.opened().await;
            *fault = *then;
        }
    }
    let struck = || calls.iter().zip(&faults).filter_map(|(call, fault)| Some((call, fault.as_ref()?)));

    let mut delay = Duration::ZERO;
    for (call, fault) in struck() {
        match fault {
            Fault::Hang => std::future::pending().await,
            Fault::Delay(time) => delay = delay.max(*time),
            Fault::Hold(gate) => gate.opened().await,
            Fault::DropBeforeDelivery => return Err(io::ErrorKind::ConnectionReset.into()),
            Fault::Http { status, headers, body } => return Ok(response(*status, headers, with_id(body, call))),
            _ => {}
        }
    }
    if !delay.is_zero() {
        sleep(delay).await;
    }

    let text = if view == View::default() && quirks == Quirks::default() && struck().next().is_none() {
        shared.node.try_post(&[], body).await.map_err(io::Error::other)?.text
    } else {
        answer_each(&shared, view, &quirks, &calls, &faults).await?
    };

    for (_, fault) in struck() {
        match fault {
            Fault::HoldReply(gate) => gate.opened().await,
            Fault::DropAfterDelivery => return Err(io::ErrorKind::ConnectionReset.into()),
            Fault::CutOff => return Ok(cut_off(text.into())),
            Fault::Gzip => return gzip(&text),
            _ => {}
        }
    }
    Ok(response(200, &[], text))
}

fn parse(connection: usize, http: Parts, body: &[u8]) -> io::Result<Vec<Call>> {
    let (batch, items) = match serde_json::from_slice(body)? {
        Value::Array(items) => (Some(items.len()), items),
        item => (None, vec![item]),
    };
    let http = Arc::new(http);
    let calls = items.into_iter().map(|item| Call {
        sequence: SEQUENCE.fetch_add(1, Ordering::Relaxed),
        at: Instant::now(),
        method: item["method"].as_str().unwrap_or_default().into(),
        params: item["params"].clone(),
        id: item["id"].clone(),
        batch,
        connection,
        http: Arc::clone(&http),
    });
    Ok(calls.collect())
}

async fn answer_each(
    shared: &Shared,
    view: View,
    quirks: &Quirks,
    calls: &[Call],
    faults: &[Option<Fault>],
) -> io::Result<String> {
    let mut replies = Vec::new();
    for (call, fault) in calls.iter().zip(faults) {
        let mut reply = match fault {
            Some(Fault::Text(text)) => {
                replies.push(with_id(text, call));
                continue;
            }
            Some(Fault::Result(result)) => json!({"result": result}),
            Some(Fault::Error(error)) => json!({"error": error}),
            Some(Fault::Swallow) => {
                let raw: alloy::primitives::Bytes = serde_json::from_value(call.params[0].clone())?;
                json!({"result": keccak256(raw)})
            }
            _ => quirks.answer(view, &shared.node, call).await?,
        };
        reply["jsonrpc"] = "2.0".into();
        reply["id"] = call.id.clone();
        if let Some(Fault::Rewrite(change)) = fault {
            change(call, &mut reply);
        }
        replies.push(reply.to_string());
    }
    if faults.iter().any(|fault| matches!(fault, Some(Fault::Reverse))) {
        replies.reverse();
    }
    let replies = replies.join(",");
    Ok(if calls.iter().any(|call| call.batch.is_some()) { format!("[{replies}]") } else { replies })
}

fn with_id(text: &str, call: &Call) -> String {
    text.replace("$ID", &call.id.to_string())
}

fn response(status: u16, headers: &[(&'static str, String)], body: impl Into<Body>) -> Response {
    let mut response =
        Response::builder().status(status).header("content-type", "application/json").body(body.into()).unwrap();
    for (name, value) in headers {
        response.headers_mut().insert(*name, value.parse().unwrap());
    }
    response
}

fn cut_off(body: Bytes) -> Response {
    let reset = stream::once(async {
        // Yielding lets the server flush the first half.
        tokio::task::yield_now().await;
        Err(io::Error::from(io::ErrorKind::ConnectionReset))
    });
    let half = stream::iter([Ok(body.slice(..body.len() / 2))]);
    response(200, &[("content-length", body.len().to_string())], Body::from_stream(half.chain(reset)))
}

fn gzip(text: &str) -> io::Result<Response> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes())?;
    Ok(response(200, &[("content-encoding", "gzip".into())], encoder.finish()?))
}
