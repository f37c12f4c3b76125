//! Responses and errors. The protocol requires every response body to be a JSON object.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub type ApiResult = Result<(StatusCode, Json<Value>), Error>;

pub fn respond(status: StatusCode, body: Value) -> ApiResult {
    Ok((status, Json(body)))
}

pub struct Error {
    status: StatusCode,
    code: Option<&'static str>,
    pub description: String,
}

impl Error {
    pub fn new(status: StatusCode, description: impl Display) -> Self {
        Self { status, code: None, description: description.to_string() }
    }

    pub fn bad_request(description: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, description)
    }

    pub fn concurrency() -> Self {
        Self::unprocessable("ConcurrencyError", "another operation on this instance is under way")
    }

    pub fn unprocessable(code: &'static str, description: &str) -> Self {
        Self { code: Some(code), ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, description) }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let message = error.as_db_error().map_or_else(|| error.to_string(), |error| error.message().to_owned());
        eprintln!("PostgreSQL: {message}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("PostgreSQL: {message}"))
    }
}

impl From<JsonRejection> for Error {
    fn from(rejection: JsonRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut body = json!({"description": self.description});
        if let Some(code) = self.code {
            body["error"] = code.into();
        }
        (self.status, Json(body)).into_response()
    }
}
