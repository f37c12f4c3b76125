//! Converts the protocol's results into the state machine's [`Response`].

use catalog_lifecycle::{Failure, FailureSource, Response};
use catalog_osb::{BrokerError, Outcome, Poll};
use catalog_planning::Blocker;

use crate::broker_client::BrokerClient;

pub fn of_outcome<T>(outcome: Outcome<T>) -> Response {
    match outcome {
        Outcome::Done { created, .. } => Response::Done { existed: !created, credentials: false },
        Outcome::Accepted { operation, retry_after, .. } => Response::Accepted { token: operation, retry_after },
        Outcome::Gone => Response::Gone { for_certain: true, failure: failure(BrokerError::new("it does not exist")) },
        Outcome::Conflict(error) => Response::Conflict(failure(error)),
        Outcome::Refused(error) => Response::Refused {
            usable: error.instance_usable,
            repeatable: error.update_repeatable,
            failure: failure(error),
        },
        Outcome::TryLater(error) => try_later(error),
        Outcome::Unclear { problem: error, mitigate } => Response::Unclear {
            orphan: mitigate,
            usable: error.instance_usable,
            repeatable: error.update_repeatable,
            failure: failure(error),
        },
    }
}

/// Some brokers answer 404, not 410, to the DELETE of something that they never made. So does a proxy that has lost its
/// route to the broker, so a 404 counts only for a cleanup, and only if the broker serves its catalog.
pub async fn of_deletion(outcome: Outcome<()>, is_cleanup: bool, broker: &BrokerClient<'_>) -> Response {
    let is_not_found = matches!(&outcome, Outcome::Refused(error) if error.status == Some(404));
    if is_cleanup && is_not_found && broker.catalog(broker.client.api_version()).await.is_ok() {
        return of_outcome(Outcome::<()>::Gone);
    }
    of_outcome(outcome)
}

pub fn of_poll(poll: Poll) -> Response {
    match poll {
        Poll::InProgress { description, retry_after, .. } => {
            Response::InProgress { description: description.unwrap_or_default(), retry_after }
        }
        Poll::Succeeded { .. } => Response::Done { existed: true, credentials: false },
        Poll::Failed(error) => Response::Failed {
            usable: error.instance_usable,
            repeatable: error.update_repeatable,
            failure: Failure { source: FailureSource::Broker, message: error.message },
        },
        Poll::Gone(error) => Response::Gone { for_certain: true, failure: failure(error) },
        Poll::NotFound(error) => Response::Gone { for_certain: false, failure: failure(error) },
        // Spring's brokers answer 400 or 422 once they have deleted the instance or binding.
        Poll::Error(error) if matches!(error.status, Some(400 | 422)) => {
            Response::Gone { for_certain: false, failure: failure(error) }
        }
        Poll::Error(error) => try_later(error),
    }
}

pub fn try_later(error: BrokerError) -> Response {
    Response::TryLater { retry_after: error.retry_after, failure: failure(error) }
}

/// The response for a call that could not be sent.
pub fn not_sent(blocker: Blocker) -> Response {
    try_later(BrokerError::new(blocker.message))
}

pub fn failure(error: BrokerError) -> Failure {
    Failure {
        source: if error.status.is_some() { FailureSource::Broker } else { FailureSource::Connection },
        message: error.message,
    }
}

/// Drops the broker's text from a failure's message, for when the secret values that it may quote are not known. The
/// broker's text follows the first colon.
pub fn withhold_broker_message(response: &mut Response) {
    match response {
        Response::InProgress { description, .. } => description.clear(),
        Response::Gone { failure, .. }
        | Response::Conflict(failure)
        | Response::Refused { failure, .. }
        | Response::TryLater { failure, .. }
        | Response::Unclear { failure, .. }
        | Response::Failed { failure, .. } => {
            if let Some((own_text, _)) =
                failure.message.split_once(": ").filter(|_| failure.source == FailureSource::Broker)
            {
                failure.message =
                    format!("{own_text} (its message is withheld, as it may quote a Secret that has since changed)");
            }
        }
        Response::Done { .. } | Response::Accepted { .. } => {}
    }
}
