//! From what the protocol says that an answer means, to the core's terms.

use catalog_lifecycle::{Answer, Failure, Source};
use catalog_osb::{BrokerError, Outcome, Poll};

use super::Obstacle;
use crate::links::Link;

pub fn of_outcome<T>(outcome: Outcome<T>) -> Answer {
    match outcome {
        Outcome::Done { created, .. } => Answer::Done { existed: !created, credentials: false },
        Outcome::Accepted { operation, retry_after, .. } => Answer::Accepted { token: operation, retry_after },
        Outcome::Gone => Answer::Gone { for_certain: true, failure: failure(BrokerError::new("it does not exist")) },
        Outcome::Conflict(problem) => Answer::Conflict(failure(problem)),
        Outcome::Refused(problem) => Answer::Refused {
            usable: problem.instance_usable,
            repeatable: problem.update_repeatable,
            failure: failure(problem),
        },
        Outcome::TryLater(problem) => later(problem),
        Outcome::Unclear { problem, mitigate } => Answer::Unclear {
            orphan: mitigate,
            usable: problem.instance_usable,
            repeatable: problem.update_repeatable,
            failure: failure(problem),
        },
    }
}

/// Some brokers answer 404, not 410, to the DELETE of something that they never made. So does a proxy that has lost its
/// route to the broker, so a 404 counts only for a cleanup, and only if the broker serves its catalog.
pub async fn of_deletion(outcome: Outcome<()>, is_cleanup: bool, link: &Link<'_>) -> Answer {
    let is_not_found = matches!(&outcome, Outcome::Refused(problem) if problem.status == Some(404));
    if is_cleanup && is_not_found && link.catalog(link.client.api_version()).await.is_ok() {
        return of_outcome(Outcome::<()>::Gone);
    }
    of_outcome(outcome)
}

pub fn of_poll(poll: Poll) -> Answer {
    match poll {
        Poll::InProgress { description, retry_after } => {
            Answer::InProgress { description: description.unwrap_or_default(), retry_after }
        }
        Poll::Succeeded { .. } => Answer::Done { existed: true, credentials: false },
        Poll::Failed(problem) => Answer::Failed {
            usable: problem.instance_usable,
            repeatable: problem.update_repeatable,
            failure: Failure { source: Source::Broker, message: problem.message },
        },
        Poll::Gone(problem) => Answer::Gone { for_certain: true, failure: failure(problem) },
        Poll::NotFound(problem) => Answer::Gone { for_certain: false, failure: failure(problem) },
        // Spring's brokers answer 400 or 422 once they have deleted the instance or binding.
        Poll::Error(problem) if matches!(problem.status, Some(400 | 422)) => {
            Answer::Gone { for_certain: false, failure: failure(problem) }
        }
        Poll::Error(problem) => later(problem),
    }
}

pub fn later(problem: BrokerError) -> Answer {
    Answer::Later { retry_after: problem.retry_after, failure: failure(problem) }
}

/// The call was not made.
pub fn unsent(obstacle: Obstacle) -> Answer {
    later(BrokerError::new(obstacle.message))
}

pub fn failure(problem: BrokerError) -> Failure {
    Failure {
        source: if problem.status.is_some() { Source::Broker } else { Source::Connection },
        message: problem.message,
    }
}

/// Keeps only our own part of a message, for when the secrets that the broker's part may repeat are not known.
pub fn withhold_words(answer: &mut Answer) {
    match answer {
        Answer::InProgress { description, .. } => description.clear(),
        Answer::Gone { failure, .. }
        | Answer::Conflict(failure)
        | Answer::Refused { failure, .. }
        | Answer::Later { failure, .. }
        | Answer::Unclear { failure, .. }
        | Answer::Failed { failure, .. } => {
            if let Some((ours, _)) = failure.message.split_once(": ").filter(|_| failure.source == Source::Broker) {
                failure.message =
                    format!("{ours} (its words are withheld, as they may repeat a Secret that has since changed)");
            }
        }
        Answer::Done { .. } | Answer::Accepted { .. } => {}
    }
}
