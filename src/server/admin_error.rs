//! The form of every error on the admin listener.

use std::fmt::Display;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde_json::json;

pub fn refuse(status: StatusCode, why: impl Display) -> Response {
    (status, Json(json!({"error": why.to_string()}))).into_response()
}
