//! [`Permits`]: which objects may call each outside server now, and which wait in line for it.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::fair::FairQueue;
use super::request::Request;
use crate::ObjectKey;

/// How long a permit is kept for an object that has not asked for it yet. The object's reconcile may first have to wait
/// behind others of its namespace, and the permit must not be idle for that long.
pub const UNUSED_PERMIT_LIFETIME: Duration = Duration::from_millis(250);
/// The same for an object that has waited in vain to regain a permit. That server's calls are slow, so an idle permit
/// matters less, and the object would otherwise lose each of its rare turns.
const LIFETIME_AT_SLOW_SERVER: Duration = Duration::from_secs(5);
/// How many reconciles may wait to regain a permit. Each holds its object in memory meanwhile.
const MAX_REGAINING: usize = 64;
const MAX_REGAINING_PER_NAMESPACE: usize = 8;

pub struct Permits<Kind> {
    per_server: usize,
    /// Only the servers with a permit in use.
    servers: HashMap<ObjectKey, Server<Kind>>,
    claims: HashMap<Arc<Request<Kind>>, Claim>,
    /// Each `Claim::expires` that has been set. It may have been cleared since.
    expiries: BTreeSet<(Instant, Arc<Request<Kind>>)>,
    /// The running reconciles that wait to regain a permit.
    regaining: HashMap<Arc<Request<Kind>>, oneshot::Sender<()>>,
    closed: bool,
}

struct Server<Kind> {
    in_use: usize,
    /// It may hold a request that has stopped waiting. Its claim says whether it really waits.
    line: FairQueue<Arc<Request<Kind>>>,
    last_release: Instant,
}

/// What one object holds or waits for.
#[derive(Default, PartialEq)]
struct Claim {
    permit_of: Option<ObjectKey>,
    waiting_for: Option<ObjectKey>,
    /// When the permit goes to the next in line, unless a reconcile asks for it first.
    expires: Option<Instant>,
    has_expired: bool,
    has_waited_in_vain: bool,
}

/// The request that has been handed a permit, and has to be enqueued to use it.
pub type Handover<Kind> = Option<Arc<Request<Kind>>>;

impl<Kind: Hash + Ord> Permits<Kind> {
    pub fn new(per_server: usize) -> Self {
        Self {
            per_server,
            servers: HashMap::new(),
            claims: HashMap::new(),
            expiries: BTreeSet::new(),
            regaining: HashMap::new(),
            closed: false,
        }
    }

    /// Gives out no further permit.
    pub fn close(&mut self) {
        self.closed = true;
        self.regaining.clear();
    }

    /// Returns whether the request has a permit now. If not, it waits in line. A permit of another server is released.
    pub fn try_acquire(&mut self, request: &Arc<Request<Kind>>, key: &ObjectKey) -> (bool, Handover<Kind>) {
        if self.closed {
            return (false, None);
        }
        if let Some(claim) = self.claims.get_mut(request).filter(|claim| claim.permit_of.as_ref() == Some(key)) {
            (claim.expires, claim.has_expired) = (None, false);
            return (true, None);
        }
        let handover = self.release(request);
        let claim = self.claims.entry(request.clone()).or_default();
        let idle = || Server { in_use: 0, line: FairQueue::default(), last_release: Instant::now() };
        let server = self.servers.entry(key.clone()).or_insert_with(idle);
        if server.in_use < self.per_server {
            server.in_use += 1;
            *claim = Claim { permit_of: Some(key.clone()), ..Claim::default() };
        } else if claim.waiting_for.replace(key.clone()).as_ref() != Some(key) {
            let line = server.line.of(request.namespace());
            // An object whose permit has expired has waited once already, so only those that regain one stay ahead of it.
            let place = match claim.has_expired {
                true => line.iter().take_while(|ahead| self.regaining.contains_key(*ahead)).count(),
                false => line.len(),
            };
            line.insert(place, request.clone());
        }
        (claim.permit_of.is_some(), handover)
    }

    /// If the request's last permit has expired, returns what tells its running reconcile of the next one.
    pub fn start_regaining(&mut self, request: &Arc<Request<Kind>>) -> Option<oneshot::Receiver<()>> {
        let claim = self.claims.get_mut(request)?;
        if !std::mem::take(&mut claim.has_expired) || self.closed {
            return None;
        }
        let in_namespace = self.regaining.keys().filter(|other| other.key.namespace == request.key.namespace).count();
        if self.regaining.len() >= MAX_REGAINING || in_namespace >= MAX_REGAINING_PER_NAMESPACE {
            return None;
        }
        let (sender, receiver) = oneshot::channel();
        // If the permit has come already, the sender is dropped, which ends the wait.
        self.regaining.extend(claim.permit_of.is_none().then(|| (request.clone(), sender)));
        Some(receiver)
    }

    /// Hands the request's permit, if it has one, to the next namespace that waits for it.
    pub fn release(&mut self, request: &Request<Kind>) -> Handover<Kind> {
        let key = self.claims.get(request)?.permit_of.as_ref()?;
        self.servers.get_mut(key)?.last_release = Instant::now();
        self.hand_over(request)
    }

    fn hand_over(&mut self, request: &Request<Kind>) -> Handover<Kind> {
        let claim = self.claims.get_mut(request)?;
        claim.expires = None;
        let key = claim.permit_of.take()?;
        let server = self.servers.get_mut(&key)?;
        while let Some(next) = server.line.pop(|_| true) {
            if let Some(claim) = self.claims.get_mut(&next).filter(|claim| claim.waiting_for.as_ref() == Some(&key)) {
                claim.permit_of = claim.waiting_for.take();
                self.start_expiry(&next);
                let is_told = self.regaining.remove(&next).is_some_and(|reconcile| reconcile.send(()).is_ok());
                return (!is_told).then_some(next);
            }
        }
        server.in_use -= 1;
        if server.in_use == 0 {
            self.servers.remove(&key);
        }
        None
    }

    /// Call it at the end of each reconcile. If another is queued, the request keeps its permit for that one.
    pub fn finish(&mut self, request: &Arc<Request<Kind>>, is_queued: bool) -> Handover<Kind> {
        let was_regaining = self.regaining.remove(request).is_some();
        let handover = if is_queued { None } else { self.release(request) };
        self.start_expiry(request);
        let claim = self.claims.get_mut(request)?;
        claim.has_expired &= is_queued;
        claim.has_waited_in_vain |= was_regaining && claim.waiting_for.is_some();
        if *claim == Claim::default() {
            self.claims.remove(request);
        }
        handover
    }

    /// Takes a finished request, whose object is gone, out of the line.
    pub fn forget(&mut self, request: &Request<Kind>) {
        self.claims.remove(request);
    }

    fn start_expiry(&mut self, request: &Arc<Request<Kind>>) {
        if let Some(claim) = self.claims.get_mut(request).filter(|it| it.permit_of.is_some() && it.expires.is_none()) {
            let is_slow = std::mem::take(&mut claim.has_waited_in_vain);
            let lifetime = if is_slow { LIFETIME_AT_SLOW_SERVER } else { UNUSED_PERMIT_LIFETIME };
            let expires = *claim.expires.insert(Instant::now() + lifetime);
            self.expiries.insert((expires, request.clone()));
        }
    }

    /// Takes back the permits that nobody has asked for in time, and returns the requests that get them.
    pub fn expire(&mut self, now: Instant) -> Vec<Arc<Request<Kind>>> {
        let mut handovers = Vec::new();
        while self.next_expiry().is_some_and(|expires| expires <= now)
            && let Some((expires, request)) = self.expiries.pop_first()
        {
            if let Some(claim) = self.claims.get_mut(&request).filter(|claim| claim.expires == Some(expires)) {
                claim.has_expired = true;
                handovers.extend(self.hand_over(&request));
            }
        }
        handovers
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.expiries.first().map(|(expires, _)| *expires)
    }

    pub fn is_held_by(&self, request: &Request<Kind>) -> bool {
        self.claims.get(request).is_some_and(|claim| claim.permit_of.is_some())
    }

    pub fn is_awaited_by(&self, request: &Request<Kind>) -> bool {
        self.claims.get(request).is_some_and(|claim| claim.waiting_for.is_some())
    }

    /// `None` if no permit of the server is in use. An expiry does not count, since the server has answered nothing.
    pub fn last_release(&self, server: &ObjectKey) -> Option<Instant> {
        self.servers.get(server).map(|server| server.last_release)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(namespace: usize, name: usize) -> Arc<Request<()>> {
        Arc::new(Request { kind: (), key: ObjectKey::new(Some(&namespace.to_string()), &name.to_string()) })
    }

    /// Lets each of `slow` in turn be handed the server's only permit, and lose it. Returns the request that has it then.
    async fn expire_all(permits: &mut Permits<()>, server: &ObjectKey, slow: &[Arc<Request<()>>]) -> Arc<Request<()>> {
        let calling = request(99, 0);
        assert!(permits.try_acquire(&calling, server).0);
        assert!(slow.iter().all(|request| !permits.try_acquire(request, server).0));
        permits.release(&calling);
        let released = Instant::now();
        while let Some(expires) = permits.next_expiry() {
            assert_eq!(permits.last_release(server), Some(released));
            tokio::time::sleep_until(expires).await;
            permits.expire(expires);
        }
        assert!(permits.try_acquire(&calling, server).0);
        calling
    }

    #[tokio::test(start_paused = true)]
    async fn those_that_regain_are_served_in_order_and_one_that_waited_in_vain_gets_more_time() {
        let (mut permits, server) = (Permits::new(1), ObjectKey::new(None, "shared"));
        let [first, second, patient, new] = [0, 1, 2, 3].map(|name| request(0, name));
        let calling = expire_all(&mut permits, &server, &[first.clone(), second.clone(), patient.clone()]).await;
        assert!(!permits.try_acquire(&new, &server).0);
        let _waits = [&first, &second, &patient].map(|request| {
            assert!(!permits.try_acquire(request, &server).0);
            permits.start_regaining(request).unwrap()
        });
        permits.finish(&patient, false);

        for (holder, next) in [(&calling, &first), (&first, &second), (&second, &patient), (&patient, &new)] {
            permits.release(holder);
            let lifetime = if next == &patient { LIFETIME_AT_SLOW_SERVER } else { UNUSED_PERMIT_LIFETIME };
            assert_eq!(permits.claims[next].expires, Some(Instant::now() + lifetime), "{next:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_so_many_reconciles_wait_to_regain_a_permit_and_none_leaves_anything_behind() {
        let (mut permits, server) = (Permits::new(1), ObjectKey::new(None, "shared"));
        let slow = Vec::from_iter((0..10).flat_map(|namespace| (0..10).map(move |name| request(namespace, name))));
        let calling = expire_all(&mut permits, &server, &slow).await;
        let mut regaining = [0; 10];
        for (number, request) in slow.iter().enumerate() {
            assert!(!permits.try_acquire(request, &server).0);
            regaining[number / 10] += usize::from(permits.start_regaining(request).is_some());
            assert!(permits.is_awaited_by(request));
        }
        assert_eq!(regaining, [8, 8, 8, 8, 8, 8, 8, 8, 0, 0]);

        slow.iter().for_each(|request| assert!(permits.finish(request, false).is_none()));
        let (mut finished, mut handovers) = (calling, 0);
        while let Some(next) = permits.finish(&finished, false) {
            (finished, handovers) = (next, handovers + 1);
        }
        assert_eq!(handovers, slow.len());
        assert!(permits.claims.is_empty() && permits.servers.is_empty() && permits.regaining.is_empty());
    }
}
