//! Answers in the form that the protocol asks for: always a JSON object.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub type Answer = Result<(StatusCode, Json<Value>), Error>;

pub fn answer(status: StatusCode, body: Value) -> Answer {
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

    pub fn busy() -> Self {
        Self::unprocessable("ConcurrencyError", "another operation on this instance is under way")
    }

    pub fn unprocessable(code: &'static str, description: &str) -> Self {
        Self { code: Some(code), ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, description) }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let words = error.as_db_error().map_or_else(|| error.to_string(), |error| error.message().to_owned());
        eprintln!("PostgreSQL: {words}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("PostgreSQL: {words}"))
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
