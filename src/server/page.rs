//! The status page's files, compiled into the binary. They are the same for every gateway, and hold no data.

use axum::response::{IntoResponse, Response};
use http::{Method, header::CONTENT_TYPE, request::Parts};

const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

pub fn file(request: &Parts) -> Option<Response> {
    let (kind, text) = match request.uri.path() {
        "/" => ("text/html; charset=utf-8", include_str!("page/index.html")),
        "/page/style.css" => (STYLE, include_str!("page/style.css")),
        "/page/chains.css" => (STYLE, include_str!("page/chains.css")),
        "/page/transactions.css" => (STYLE, include_str!("page/transactions.css")),
        "/page/spending.css" => (STYLE, include_str!("page/spending.css")),
        "/page/icon.svg" => ("image/svg+xml", include_str!("page/icon.svg")),
        "/page/main.js" => (SCRIPT, include_str!("page/main.js")),
        "/page/actions.js" => (SCRIPT, include_str!("page/actions.js")),
        "/page/address.js" => (SCRIPT, include_str!("page/address.js")),
        "/page/alerts.js" => (SCRIPT, include_str!("page/alerts.js")),
        "/page/api.js" => (SCRIPT, include_str!("page/api.js")),
        "/page/chains.js" => (SCRIPT, include_str!("page/chains.js")),
        "/page/charts.js" => (SCRIPT, include_str!("page/charts.js")),
        "/page/dom.js" => (SCRIPT, include_str!("page/dom.js")),
        "/page/format.js" => (SCRIPT, include_str!("page/format.js")),
        "/page/headline.js" => (SCRIPT, include_str!("page/headline.js")),
        "/page/requests.js" => (SCRIPT, include_str!("page/requests.js")),
        "/page/record.js" => (SCRIPT, include_str!("page/record.js")),
        "/page/spending.js" => (SCRIPT, include_str!("page/spending.js")),
        "/page/transactions.js" => (SCRIPT, include_str!("page/transactions.js")),
        _ => return None,
    };
    matches!(request.method, Method::GET | Method::HEAD).then(|| ([(CONTENT_TYPE, kind)], text).into_response())
}
