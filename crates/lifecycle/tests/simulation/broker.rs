//! A model broker. It keeps to the specification, within which it fails in every way that it may.

use std::collections::BTreeMap;
use std::time::Duration;

use catalog_lifecycle::{Changes, Failure, FailureSource, Response, Time};
use fastrand::Rng;

use crate::cluster::Wish;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Put(Wish),
    Patch(Wish, Changes),
    Delete,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub request: Request,
    pub ends: Time,
    fails: bool,
    /// The controller has recorded the 202.
    pub known: bool,
}

#[derive(Clone, Debug)]
pub struct Resource {
    pub wish: Wish,
    /// A failed create leaves a resource that is not.
    pub complete: bool,
    pub job: Option<Job>,
    last_job_failed: bool,
    revealed: bool,
}

impl Resource {
    pub fn existing(wish: Wish) -> Self {
        Self { wish, complete: true, job: None, last_job_failed: false, revealed: true }
    }
}

#[derive(Default)]
pub struct Broker {
    pub resources: BTreeMap<String, Resource>,
    pub fault_rate: f64,
    pub reveals_credentials_once: bool,
    /// Answers a PUT for an id that it has with 200, whatever the request says.
    pub lenient: bool,
}

fn failure() -> Failure {
    Failure { source: FailureSource::Broker, message: String::new() }
}

fn later() -> Response {
    Response::TryLater { failure: failure(), retry_after: None }
}

fn accepted() -> Response {
    Response::Accepted { token: None, retry_after: None }
}

fn gone(for_certain: bool) -> Response {
    Response::Gone { for_certain, failure: failure() }
}

impl Broker {
    pub fn finish_jobs(&mut self, now: Time) {
        self.resources.retain(|_, resource| {
            let Some(job) = resource.job.take_if(|job| job.ends <= now) else { return true };
            resource.last_job_failed = job.fails;
            job.fails || apply(resource, job.request)
        });
    }

    pub fn send(&mut self, id: &str, request: Request, now: Time, dice: &mut Rng) -> Response {
        let (usable, repeatable) = (dice.u8(..8) > 0, dice.u8(..8) > 0);
        let unclear = |orphan| Response::Unclear { failure: failure(), orphan, usable, repeatable };
        let fault = if dice.f64() < self.fault_rate { dice.u8(..8) } else { u8::MAX };
        match fault {
            0 => return later(),
            1 => return Response::TryLater { failure: failure(), retry_after: Some(Duration::from_secs(20)) },
            2 => return Response::Refused { failure: failure(), usable, repeatable },
            3 => return unclear(true),
            _ => {}
        }
        let job = (fault == 4 || dice.u8(..3) == 0).then(|| Job {
            request,
            ends: now + Duration::from_millis(dice.u64(500..40_000)),
            fails: fault == 4,
            known: false,
        });
        let response = self.serve(id, request, job, dice);
        match fault {
            5 | 6 => unclear(true),
            7 if matches!(response, Response::Done { .. }) => unclear(false),
            _ => response,
        }
    }

    fn serve(&mut self, id: &str, request: Request, job: Option<Job>, dice: &mut Rng) -> Response {
        let existed = self.resources.contains_key(id);
        let resource = match (self.resources.get_mut(id), request) {
            (Some(resource), _) => resource,
            (None, Request::Put(wish)) => {
                let new = Resource { complete: false, revealed: false, ..Resource::existing(wish) };
                self.resources.entry(id.into()).or_insert(new)
            }
            (None, _) => return gone(true),
        };
        match (&resource.job, request) {
            (Some(running), _) if running.request == request => return accepted(),
            (Some(Job { request: Request::Put(_), .. }), Request::Delete) if dice.bool() => resource.job = None,
            (Some(_), _) => return later(),
            (None, Request::Put(wish)) if resource.complete && !resource.wish.same_service(&wish) && !self.lenient => {
                return Response::Conflict(failure());
            }
            (None, Request::Put(_)) if resource.complete => {
                return Response::Done { existed, credentials: reveal(resource, self.reveals_credentials_once) };
            }
            (None, _) => {}
        }
        if job.is_some() {
            resource.job = job;
            return accepted();
        }
        let credentials = matches!(request, Request::Put(_)) && reveal(resource, self.reveals_credentials_once);
        if !apply(resource, request) {
            self.resources.remove(id);
        }
        Response::Done { existed: false, credentials }
    }

    pub fn poll(&mut self, id: &str, fetches: bool, dice: &mut Rng) -> Response {
        if dice.f64() < self.fault_rate {
            return if dice.bool() { later() } else { gone(false) };
        }
        match self.resources.get_mut(id) {
            None => gone(true),
            Some(Resource { job: Some(_), .. }) => Response::InProgress {
                description: String::new(),
                retry_after: dice.bool().then(|| Duration::from_secs(dice.u64(..30))),
            },
            Some(Resource { last_job_failed: true, .. }) => {
                Response::Failed { failure: failure(), usable: dice.bool(), repeatable: dice.u8(..8) > 0 }
            }
            Some(resource) => Response::Done {
                existed: true,
                credentials: fetches && reveal(resource, self.reveals_credentials_once),
            },
        }
    }

    pub fn fetch(&mut self, id: &str, dice: &mut Rng) -> Response {
        if dice.f64() < self.fault_rate {
            let unclear = Response::Unclear { failure: failure(), orphan: false, usable: true, repeatable: true };
            return if dice.bool() { later() } else { unclear };
        }
        match self.resources.get_mut(id).filter(|resource| resource.complete) {
            Some(resource) => {
                Response::Done { existed: true, credentials: reveal(resource, self.reveals_credentials_once) }
            }
            None => gone(false),
        }
    }
}

fn reveal(resource: &mut Resource, only_once: bool) -> bool {
    !(std::mem::replace(&mut resource.revealed, true) && only_once)
}

/// Whether the resource is still there afterwards.
fn apply(resource: &mut Resource, request: Request) -> bool {
    resource.last_job_failed = false;
    match request {
        Request::Put(wish) => (resource.wish, resource.complete) = (wish, true),
        Request::Patch(wish, changes) => {
            if changes.plan {
                resource.wish.plan = wish.plan;
            }
            if changes.parameters {
                (resource.wish.inline, resource.wish.sourced) = (wish.inline, wish.sourced);
            }
        }
        Request::Delete => return false,
    }
    true
}
