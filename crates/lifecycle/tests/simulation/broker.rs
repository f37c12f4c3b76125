//! A model broker. It keeps to the specification, within which it fails in every way that it may.

use std::collections::BTreeMap;
use std::time::Duration;

use catalog_lifecycle::{Changes, Failure, FailureSource, Response, Time};
use fastrand::Rng;

use crate::cluster::Body;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Put(Body),
    Patch(Body, Changes),
    Delete,
    /// The controller follows the poll of a bind that has succeeded with a fetch.
    Poll {
        fetches: bool,
    },
    Fetch,
}

/// One entry of the ledger.
pub struct Exchange {
    pub id: String,
    pub request: Request,
    pub response: Response,
}

/// An instance or a binding at the broker.
pub struct Resource {
    pub body: Body,
    /// It is false during an asynchronous create, and after a failed one.
    pub is_complete: bool,
    pub operation: Option<AsyncOperation>,
    last_operation_failed: bool,
    credentials_were_returned: bool,
}

pub struct AsyncOperation {
    pub request: Request,
    ends: Time,
    fails: bool,
}

#[derive(Default)]
pub struct Broker {
    pub resources: BTreeMap<String, Resource>,
    /// Every request so far, with its response.
    pub ledger: Vec<Exchange>,
    pub fault_rate: f64,
    pub returns_credentials_once: bool,
    /// It answers a PUT for an id that it has with 200, whatever the body says.
    pub ignores_conflicts: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Unavailable,
    RateLimited,
    Refused,
    RequestLost,
    OperationFails,
    ResponseLost,
    ResponseMalformed,
}

impl Broker {
    pub fn finish_operations(&mut self, now: Time) {
        self.resources.retain(|_, resource| {
            let Some(operation) = resource.operation.take_if(|operation| operation.ends <= now) else { return true };
            resource.last_operation_failed = operation.fails;
            operation.fails || resource.apply(operation.request)
        });
    }

    pub fn handle(&mut self, id: &str, request: Request, now: Time, rng: &mut Rng) -> Response {
        let is_faulty = rng.f64() < self.fault_rate;
        let response = match request {
            Request::Poll { .. } | Request::Fetch if is_faulty && rng.bool() => try_later(),
            Request::Poll { .. } if is_faulty => gone(false),
            Request::Fetch if is_faulty => {
                Response::Unclear { failure: failure(), orphan: false, usable: true, repeatable: true }
            }
            Request::Poll { fetches } => self.poll(id, fetches, rng),
            Request::Fetch => self.fetch(id),
            _ => self.change_or_fail(id, request, is_faulty, now, rng),
        };
        self.ledger.push(Exchange { id: id.into(), request, response: response.clone() });
        response
    }

    fn change_or_fail(&mut self, id: &str, request: Request, is_faulty: bool, now: Time, rng: &mut Rng) -> Response {
        use Fault::*;
        let faults = [
            Unavailable,
            RateLimited,
            Refused,
            RequestLost,
            OperationFails,
            ResponseLost,
            ResponseLost,
            ResponseMalformed,
        ];
        let fault = rng.choice(faults).filter(|_| is_faulty);
        let (usable, repeatable) = (rng.u8(..8) > 0, rng.u8(..8) > 0);
        let unclear = |orphan| Response::Unclear { failure: failure(), orphan, usable, repeatable };
        match fault {
            Some(Unavailable) => return try_later(),
            Some(RateLimited) => {
                return Response::TryLater { failure: failure(), retry_after: Some(Duration::from_secs(20)) };
            }
            Some(Refused) => return Response::Refused { failure: failure(), usable, repeatable },
            Some(RequestLost) => return unclear(true),
            _ => {}
        }
        let (fails, ends) = (fault == Some(OperationFails), now + Duration::from_millis(rng.u64(500..40_000)));
        let operation = (fails || rng.u8(..3) == 0).then_some(AsyncOperation { request, ends, fails });
        match (fault, self.change(id, request, operation, rng)) {
            (Some(ResponseLost), _) => unclear(true),
            (Some(ResponseMalformed), Response::Done { .. }) => unclear(false),
            (_, response) => response,
        }
    }

    /// Carries out a PUT, PATCH or DELETE, at once unless `operation` is given.
    fn change(&mut self, id: &str, request: Request, operation: Option<AsyncOperation>, rng: &mut Rng) -> Response {
        let accepted = Response::Accepted { token: None, retry_after: None };
        let resource = match (self.resources.get_mut(id), request) {
            (Some(resource), _) => resource,
            (None, Request::Put(body)) => {
                let new = Resource { is_complete: false, credentials_were_returned: false, ..Resource::existing(body) };
                self.resources.entry(id.into()).or_insert(new)
            }
            (None, _) => return gone(true),
        };
        match (resource.operation.as_ref().map(|running| running.request), request) {
            (Some(running), _) if running == request => return accepted,
            // A broker may let a DELETE cancel a create.
            (Some(Request::Put(_)), Request::Delete) if rng.bool() => resource.operation = None,
            (Some(_), _) => return try_later(),
            (None, Request::Put(body)) if resource.is_complete => {
                return if resource.body.is_same_service(&body) || self.ignores_conflicts {
                    Response::Done { existed: true, credentials: resource.credentials(self.returns_credentials_once) }
                } else {
                    Response::Conflict(failure())
                };
            }
            (None, _) => {}
        }
        if operation.is_some() {
            resource.operation = operation;
            return accepted;
        }
        let credentials = matches!(request, Request::Put(_)) && resource.credentials(self.returns_credentials_once);
        if !resource.apply(request) {
            self.resources.remove(id);
        }
        Response::Done { existed: false, credentials }
    }

    fn poll(&mut self, id: &str, fetches: bool, rng: &mut Rng) -> Response {
        match self.resources.get_mut(id) {
            None => gone(true),
            Some(Resource { operation: Some(_), .. }) => Response::InProgress {
                description: String::new(),
                retry_after: rng.bool().then(|| Duration::from_secs(rng.u64(..30))),
            },
            Some(Resource { last_operation_failed: true, .. }) => {
                Response::Failed { failure: failure(), usable: rng.bool(), repeatable: rng.u8(..8) > 0 }
            }
            Some(resource) => Response::Done {
                existed: true,
                credentials: fetches && resource.credentials(self.returns_credentials_once),
            },
        }
    }

    fn fetch(&mut self, id: &str) -> Response {
        match self.resources.get_mut(id).filter(|resource| resource.is_complete) {
            Some(resource) => {
                Response::Done { existed: true, credentials: resource.credentials(self.returns_credentials_once) }
            }
            None => gone(false),
        }
    }
}

impl Resource {
    pub fn existing(body: Body) -> Self {
        Self { body, is_complete: true, operation: None, last_operation_failed: false, credentials_were_returned: true }
    }

    pub fn works(&self) -> bool {
        self.is_complete && self.operation.as_ref().is_none_or(|operation| operation.request != Request::Delete)
    }

    /// Whether this response has the credentials.
    fn credentials(&mut self, only_once: bool) -> bool {
        !(std::mem::replace(&mut self.credentials_were_returned, true) && only_once)
    }

    /// Returns whether the resource still exists.
    fn apply(&mut self, request: Request) -> bool {
        self.last_operation_failed = false;
        match request {
            Request::Put(body) => (self.body, self.is_complete) = (body, true),
            Request::Patch(body, changes) => {
                let plan = if changes.plan { body.plan } else { self.body.plan };
                self.body = Body { plan, ..if changes.parameters { body } else { self.body } };
            }
            _ => {}
        }
        request != Request::Delete
    }
}

fn failure() -> Failure {
    Failure { source: FailureSource::Broker, message: String::new() }
}

fn try_later() -> Response {
    Response::TryLater { failure: failure(), retry_after: None }
}

fn gone(for_certain: bool) -> Response {
    Response::Gone { for_certain, failure: failure() }
}
