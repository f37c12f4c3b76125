//! One history: a random initial state, a period of faults, recovery, and the deletion of the object.

use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::time::Duration;

use catalog_lifecycle::{Expiry, Origin, RetryPolicy, SecretState, State, Time};
use fastrand::Rng;

use crate::broker::{Broker, Resource};
use crate::cluster::{Body, Cluster, EXTERNAL_ID, Object, Secret, Spec};
use crate::environment::{Controller, Status};
use crate::invariants::{Checker, Violation};
use crate::user::Action;
use crate::workloads::Workloads;

/// With no faults, a history that needs more reconciles than this to settle is taken to loop for ever.
const MAX_RECONCILES: usize = 2000;

/// Everything that can be observed from outside the controller.
pub struct World {
    pub now: Time,
    pub cluster: Cluster,
    pub broker: Broker,
    pub retry_policy: RetryPolicy,
}

pub struct History {
    pub rng: Rng,
    pub world: World,
    pub controller: Controller,
    pub checker: Checker,
    pub has_faults: bool,
    pub bindings_are_retrievable: bool,
    pub is_traced: bool,
    /// The names of what has happened, if the coverage test asks for them.
    pub covered: Option<BTreeSet<String>>,
}

impl History {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let world = random_world(&mut rng);
        Self {
            controller: Controller::new(&world.cluster),
            checker: Checker::new(&world),
            world,
            has_faults: true,
            bindings_are_retrievable: rng.bool(),
            is_traced: false,
            covered: None,
            rng,
        }
    }

    pub fn run(&mut self) -> Result<(), Violation> {
        let (cluster, ids) = (&self.world.cluster, self.world.broker.resources.keys());
        self.trace(format_args!("start with {:?}, {:?}, and {ids:?} at the broker", cluster.object(), cluster.secret));
        self.run_with_faults();
        self.stop_faults();
        self.remove_obstacles();
        let cluster = &self.world.cluster;
        if cluster.is_binding && !cluster.is_gone && cluster.object().state == Some(State::Ready) && self.rng.bool() {
            self.request_rotations();
        }
        self.act(Action::Delete);
        self.settle();
        self.checker.at_end(&self.world);
        self.checker.violation.map_or(Ok(()), Err)
    }

    /// Reconciles at random times from stale caches, while users act and anything may fail.
    fn run_with_faults(&mut self) {
        for _ in 0..self.rng.u8(1..40) {
            let now = self.world.now;
            match self.rng.u8(..10) {
                0 => self.act_at_random(),
                1 | 2 => self.world.now = now + Duration::from_millis(self.rng.u64(..20_000)),
                3..=5 => self.world.now = now.max(self.controller.requeue_at.unwrap_or(now)),
                _ => {}
            }
            self.controller.advance_caches_partly(&self.world.cluster, &mut self.rng);
            self.reconcile();
        }
    }

    /// Whatever users have put in the way stays, so that the object may settle in a state that waits for it.
    fn stop_faults(&mut self) {
        self.trace(format_args!("faults stop"));
        (self.has_faults, self.world.broker.fault_rate) = (false, 0.0);
        self.world.retry_policy.retry_duration = Duration::from_secs(86_400);
        self.world.retry_policy.plan_polling_duration = None;
        if self.world.cluster.object().spec.rotate_every.is_some() {
            self.act(Action::RotateOnSchedule(false));
        }
        self.settle();
    }

    /// Removes the obstacles one at a time, to see that no state outlasts its cause.
    fn remove_obstacles(&mut self) {
        let (cluster, object) = (&self.world.cluster, self.world.cluster.object());
        let mut remedies = [
            (object.paused, Action::Pause(false)),
            (object.protected, Action::Protect(false)),
            (cluster.dependency_is_missing, Action::SetDependencyMissing(false)),
            (cluster.has_local_bindings, Action::SetLocalBindings(false)),
            (cluster.has_shared_binding, Action::SetSharedBinding(false)),
            (cluster.secret.content == SecretState::NotOwned, Action::DeleteForeignSecret),
            (matches!(object.state, Some(State::Refused(_))) && self.rng.bool(), Action::ChangeBroker),
        ];
        self.rng.shuffle(&mut remedies);
        for (_, remedy) in remedies.into_iter().filter(|(is_needed, _)| *is_needed) {
            self.act(remedy);
            self.settle();
        }
    }

    /// A second request comes while the credentials that the first has replaced are still in their overlap.
    fn request_rotations(&mut self) {
        for _ in 0..self.rng.u8(1..=2) {
            self.act(Action::RaiseRequests);
            self.controller.receive_watch_events(&self.world.cluster);
            self.reconcile();
        }
        self.settle();
        self.checker.after_requested_rotation(&self.world);
    }

    /// Reconciles only when a watch event or the controller's own timer would, until neither will.
    fn settle(&mut self) {
        for _ in 0..MAX_RECONCILES {
            if self.world.cluster.is_gone || self.checker.violation.is_some() {
                return;
            }
            if !self.controller.receive_watch_events(&self.world.cluster) {
                let Some(due) = self.controller.requeue_at else {
                    let state = self.world.cluster.object().state;
                    self.cover(format_args!("settled in {:?}", state.unwrap_or(State::Ready)));
                    return self.checker.when_settled(&self.world);
                };
                self.world.now = self.world.now.max(due);
            }
            self.reconcile();
        }
        self.checker.when_looping();
    }

    pub fn act_at_random(&mut self) {
        let action = Action::random(self.world.cluster.is_binding, &mut self.rng);
        self.act(action);
    }

    fn act(&mut self, action: Action) {
        if !self.world.cluster.is_gone {
            self.trace(format_args!("user: {action:?}"));
            action.apply(&mut self.world.cluster, self.world.now);
            self.checker.after_user_action(&self.world, action);
            self.controller.is_queued = true;
        }
    }

    /// Prints a line of the history, up to the first violation.
    pub fn trace(&self, line: Arguments) {
        if self.is_traced && self.checker.violation.is_none() {
            println!("{:>7} {line}", self.world.now.0);
        }
    }

    /// Traces an event, and counts it for the coverage test under its text up to the first bracket.
    pub fn cover(&mut self, event: Arguments) {
        self.trace(event);
        if let Some(covered) = &mut self.covered {
            covered.extend(event.to_string().split(['(', '{']).next().map(|name| name.trim().to_owned()));
        }
    }
}

fn random_world(rng: &mut Rng) -> World {
    let origin = [Origin::Generated, Origin::Generated, Origin::Supplied, Origin::Adopted][rng.usize(..4)];
    let (is_binding, exists_at_broker) = (rng.bool(), origin != Origin::Generated && rng.u8(..3) > 0);
    let is_restored_binding = is_binding && exists_at_broker && origin == Origin::Adopted;
    let checked_by_webhook = origin != Origin::Supplied || rng.u8(..4) > 0;

    // A binding that was rotated before its backup has several ids. A few have enough to hold up a rotation.
    let rotations = if !is_restored_binding {
        0
    } else if rng.u8(..4) == 0 {
        32
    } else {
        rng.usize(..3)
    };
    let ids: Vec<_> = (0..rotations).map(|n| format!("restored-{n}")).chain([EXTERNAL_ID.into()]).collect();
    let mut broker = Broker {
        fault_rate: rng.f64() * 0.6,
        returns_credentials_once: rng.u8(..4) == 0,
        ignores_conflicts: rng.u8(..4) == 0,
        ..Broker::default()
    };
    if exists_at_broker {
        let body = Body { inline_parameter: rng.u8(..2), ..Body::default() };
        broker.resources.extend(ids.iter().map(|id| (id.clone(), Resource::existing(body))));
    }
    let content = match is_restored_binding && rng.bool() {
        true => SecretState::Owned { id: ids[0].clone(), intact: true, expiry: Expiry::default() },
        false => SecretState::Absent,
    };

    let object = Object {
        resource_version: 0,
        generation: 1,
        origin,
        checked_by_webhook,
        has_finalizer: checked_by_webhook && rng.u8(..8) > 0,
        deleting: false,
        paused: false,
        abandon: false,
        protected: !is_binding && rng.u8(..10) == 0,
        kept_until: None,
        undelete: false,
        has_revoke_annotation: false,
        spec: Spec {
            external_id: if checked_by_webhook || rng.bool() { EXTERNAL_ID } else { "" },
            plan_reference: (checked_by_webhook && rng.bool()).then_some(0),
            ..Spec::default()
        },
        state: None,
        status: Status::initial(&ids),
        annotated_ids: ids,
    };
    let cluster = Cluster {
        is_binding,
        versions: vec![object],
        is_gone: false,
        secret: Secret { resource_version: 0, metadata_is_stale: content != SecretState::Absent, content, format: 0 },
        workloads: Workloads::random(is_binding, rng),
        secret_parameter: 0,
        dependency_is_missing: false,
        has_local_bindings: !is_binding && rng.u8(..5) == 0,
        has_shared_binding: !is_binding && rng.u8(..5) == 0,
        cascading_deletion: rng.bool(),
        broker_revision: 1,
    };
    let retry_policy = RetryPolicy {
        retry_duration: Duration::from_secs(150),
        max_backoff: Duration::from_secs(60),
        plan_polling_duration: (rng.u8(..4) == 0).then_some(Duration::from_secs(10)),
    };
    World { now: Time(0), cluster, broker, retry_policy }
}
