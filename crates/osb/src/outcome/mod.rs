//! Classifies an HTTP response, or the lack of one, as the outcome of an OSB operation.

use std::time::{Duration, SystemTime};

use crate::{
    BrokerError, CatalogText, ErrorCode, Malformed, Redactor,
    json::Fields,
    limits,
    response::{Details, Resource, dashboard_url, resources},
};

#[cfg(test)]
mod tests;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    Catalog,
    Provision,
    Update,
    Deprovision,
    FetchInstance,
    PollInstance,
    Bind,
    Unbind,
    FetchBinding,
    PollBinding,
}

impl Operation {
    /// For logs and metrics.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn creates(self) -> bool {
        matches!(self, Self::Provision | Self::Bind)
    }

    pub fn deletes(self) -> bool {
        matches!(self, Self::Deprovision | Self::Unbind)
    }
}

/// The outcome of a provision, update, deprovision, bind or unbind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<T> {
    /// `created` is true for 201. A create that gets 200 found the same resource already there.
    Done { created: bool, details: T },
    /// The operation is asynchronous. Poll it, with `operation` if there is one.
    Accepted {
        operation: Option<String>,
        dashboard_url: Option<String>,
        resources: Option<Vec<Resource>>,
        retry_after: Option<Duration>,
    },
    /// What was to be deleted does not exist.
    Gone,
    /// What was to be created exists, with other attributes.
    Conflict(BrokerError),
    /// The broker did nothing, and would reject the same request again.
    Refused(BrokerError),
    /// The broker did nothing, and the error is transient.
    TryLater(BrokerError),
    /// The broker may have acted. `mitigate` is set if the specification requires orphan mitigation, which it does only
    /// for a provision or bind.
    Unclear { problem: BrokerError, mitigate: bool },
}

/// The outcome of a poll of `last_operation`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Poll {
    InProgress {
        description: Option<String>,
        resources: Option<Vec<Resource>>,
        retry_after: Option<Duration>,
    },
    Succeeded {
        description: Option<String>,
        resources: Option<Vec<Resource>>,
    },
    Failed(BrokerError),
    /// 410: a deletion has succeeded. For any other operation it is no valid answer.
    Gone(BrokerError),
    /// 404: the broker does not know the resource.
    NotFound(BrokerError),
    /// The poll failed, which says nothing of the operation.
    Error(BrokerError),
}

/// The outcome of a fetch of an instance or binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fetched<T> {
    Found(T),
    /// It does not exist, or is still being created.
    NotFound(BrokerError),
    Error(BrokerError),
}

/// The result of an HTTP request, before it is interpreted.
pub enum Exchange {
    /// The request cannot be built, so a retry would not help.
    InvalidRequest(String),
    /// The request was not sent, because DNS, TCP or TLS failed.
    NotSent(String),
    /// The request may have arrived, but no answer did.
    NoResponse(String),
    Answered(Answer),
}

pub struct Answer {
    pub status: u16,
    pub retry_after: Option<Duration>,
    /// The body, or the reason why it could not be read completely.
    pub body: Result<String, String>,
    pub redirect: Option<Redirect>,
}

/// A redirect that was not followed.
pub struct Redirect {
    /// Completes a sentence that ends in "because".
    pub why: &'static str,
    /// The `Location` header without its userinfo and query.
    pub location: Option<String>,
}

impl Exchange {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Answered(answer) => Some(answer.status),
            _ => None,
        }
    }

    /// The outcome of a call that changes a resource. A 202 is valid only if the request had `accepts_incomplete`.
    pub fn outcome<T: Details>(
        &self,
        operation: Operation,
        accepts_incomplete: bool,
        redactor: &Redactor,
    ) -> Outcome<T> {
        let problem = || self.problem(redactor);
        let creates = operation.creates();
        let answer = match self {
            Self::InvalidRequest(_) => return Outcome::Refused(problem()),
            Self::NotSent(_) => return Outcome::TryLater(problem()),
            Self::NoResponse(_) => return Outcome::Unclear { problem: problem(), mitigate: creates },
            Self::Answered(answer) => answer,
        };
        // Some brokers omit the `{}` body of an update or a deletion, and no field of it is needed.
        let body = answer.text().map(|text| if !creates && text.trim().is_empty() { "{}" } else { text });
        let done = |created| Ok(Outcome::Done { created, details: T::parse(body.clone()?)? });
        let unclear = |why, mitigate| Outcome::Unclear { problem: answer.malformed(why), mitigate };
        match answer.status {
            // A 200 means that the resource already existed, so this call cannot have orphaned it.
            200 => done(false).unwrap_or_else(|why| unclear(why, false)),
            201 if creates => done(true).unwrap_or_else(|why| unclear(why, true)),
            202 if accepts_incomplete => {
                body.and_then(|body| accepted(body, answer.retry_after)).unwrap_or_else(|why| unclear(why, creates))
            }
            // Each of these asks for the request to be sent elsewhere, so it was not carried out.
            301 | 302 | 307 | 308 => Outcome::TryLater(problem()),
            // A 303 may follow work that was done, or come from a login page. Neither is a failure that leaves an orphan.
            300..400 => Outcome::Unclear { problem: problem(), mitigate: false },
            410 if operation.deletes() => Outcome::Gone,
            401 | 408 | 429 => Outcome::TryLater(problem()),
            // Only the body tells a refusal from a `ConcurrencyError`.
            422 if answer.body.is_err() => Outcome::TryLater(problem()),
            400..500 => match problem() {
                problem if problem.code == Some(ErrorCode::ConcurrencyError) => Outcome::TryLater(problem),
                problem if creates && answer.status == 409 => Outcome::Conflict(problem),
                problem => Outcome::Refused(problem),
            },
            _ => Outcome::Unclear { problem: problem(), mitigate: creates },
        }
    }

    pub fn poll(&self, redactor: &Redactor) -> Poll {
        let progress = self.read(redactor, |answer, text| progress(answer, text, redactor));
        progress.unwrap_or_else(|problem| match problem.status {
            Some(410) => Poll::Gone(problem),
            Some(404) => Poll::NotFound(problem),
            _ => Poll::Error(problem),
        })
    }

    pub fn fetched<T: Details>(&self, redactor: &Redactor) -> Fetched<T> {
        match self.read(redactor, |_, text| T::parse(text)) {
            Ok(details) => Fetched::Found(details),
            Err(problem) if matches!(problem.status, Some(404 | 410)) => Fetched::NotFound(problem),
            Err(problem) => Fetched::Error(problem),
        }
    }

    pub fn catalog(&self, redactor: &Redactor) -> Result<CatalogText, BrokerError> {
        self.read(redactor, |_, text| CatalogText::new(text.into()))
    }

    /// The body of a 200 to a GET.
    fn read<T>(
        &self,
        redactor: &Redactor,
        parse: impl FnOnce(&Answer, &str) -> Result<T, Malformed>,
    ) -> Result<T, BrokerError> {
        match self {
            Self::Answered(answer) if answer.status == 200 => {
                answer.text().and_then(|text| parse(answer, text)).map_err(|why| answer.malformed(why))
            }
            _ => Err(self.problem(redactor)),
        }
    }

    fn problem(&self, redactor: &Redactor) -> BrokerError {
        let answer = match self {
            Self::InvalidRequest(why) | Self::NotSent(why) | Self::NoResponse(why) => return BrokerError::new(why),
            Self::Answered(answer) => answer,
        };
        if let Some(Redirect { why, location }) = &answer.redirect {
            let location =
                location.as_ref().map(|url| format!(": Location {}", redactor.quote(url))).unwrap_or_default();
            return answer.with_response_details(BrokerError::new(format!(
                "the broker answered {}, a redirect that is not followed because {why} (set the broker's spec.url to \
                 its final address){location}",
                answer.status
            )));
        }
        let hint = match answer.status {
            ..=399 => ", which the protocol does not allow here",
            401 => " (check the credentials in its auth Secret)",
            _ if answer.body.is_err() => " with a body that is incomplete or too large",
            _ => "",
        };
        // The body of an unexpected 2xx or 3xx response may hold credentials, so it is not quoted.
        let body = answer.text().ok().filter(|_| answer.status >= 400).unwrap_or_default();
        answer.with_response_details(BrokerError::from_body(
            &format!("the broker answered {}{hint}", answer.status),
            body,
            redactor,
        ))
    }
}

impl Answer {
    fn text(&self) -> Result<&str, Malformed> {
        self.body.as_deref().map_err(|why| Malformed(why.clone()))
    }

    fn malformed(&self, why: Malformed) -> BrokerError {
        // A body can be cut off by this client's own limits, which is no fault of the broker's.
        let body = if self.body.is_err() { "a body that was not read to its end" } else { "a malformed body" };
        self.with_response_details(BrokerError::new(format!("the broker answered {} with {body}: {why}", self.status)))
    }

    fn with_response_details(&self, problem: BrokerError) -> BrokerError {
        BrokerError { status: Some(self.status), retry_after: self.retry_after, ..problem }
    }
}

fn accepted<T>(body: &str, retry_after: Option<Duration>) -> Result<Outcome<T>, Malformed> {
    let fields = Fields::parse(body)?;
    let operation = fields.optional::<String>("operation", "a string")?.filter(|token| !token.is_empty());
    if operation.as_ref().is_some_and(|token| token.chars().count() > limits::OPERATION_CHARS) {
        return Err(Malformed(format!("`operation` is longer than {} characters", limits::OPERATION_CHARS)));
    }
    Ok(Outcome::Accepted {
        operation,
        dashboard_url: dashboard_url(&fields),
        resources: resources(&fields),
        retry_after,
    })
}

fn progress(answer: &Answer, body: &str, redactor: &Redactor) -> Result<Poll, Malformed> {
    let fields = Fields::parse(body)?;
    let description = fields.text("description").map(|text| redactor.quote(&text));
    let resources = resources(&fields);
    match fields.required::<String>("state", "a string")?.as_str() {
        "in progress" => Ok(Poll::InProgress { description, resources, retry_after: answer.retry_after }),
        "succeeded" => Ok(Poll::Succeeded { description, resources }),
        "failed" => Ok(Poll::Failed(answer.with_response_details(BrokerError::from_body(
            "the broker reports that it failed",
            body,
            redactor,
        )))),
        _ => Err(Malformed("`state` is not `in progress`, `succeeded` or `failed`".into())),
    }
}

/// Reads a `Retry-After` header: seconds, or an HTTP date.
pub fn retry_after(header: &str, now: SystemTime) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(now).unwrap_or_default();
    let wait = header.parse().map(Duration::from_secs).or_else(|_| httpdate::parse_http_date(header).map(until));
    wait.ok().map(|wait| wait.min(limits::RETRY_AFTER))
}
