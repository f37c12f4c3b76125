//! Brings the cluster to the manifests: a first install, a changed spec, an upgrade or a repair.

use anyhow::Result;
use kube::api::DynamicObject;
use semver::Version;

use super::{
    Engine, Gate, Id, Install, Phase, Product,
    object::{self, applied_digest, parse_version},
    ownership,
    readiness::{self, Readiness},
    status::{Situation, Trend},
};

/// One wanted object, and what the cluster has of it.
struct Part {
    id: Id,
    manifest: DynamicObject,
    live: Option<DynamicObject>,
    failure: Option<anyhow::Error>,
}

impl Part {
    fn readiness(&self) -> Readiness {
        readiness::of(&self.id, self.live.as_ref())
    }

    fn is_done(&self) -> bool {
        self.failure.is_none() && self.readiness() == Readiness::Ready
    }
}

impl<P: Product> Engine<P> {
    pub(super) async fn converge(&self, install: &mut Install<P::Spec>) -> Result<Situation> {
        let mut parts = self.observe(install).await?;
        install.available = Some(install.status.observed_version.is_some() && is_serving(&parts));
        if let Some(newer) =
            newest_version(install, &parts).filter(|newest| newest.cmp_precedence(&self.version).is_gt())
        {
            let message = format!(
                "this operator is version {}, and refuses to downgrade from {newer}; run operator {newer} or later",
                self.version
            );
            return Ok(Situation::error("DowngradeRefused", message));
        }

        let phase = self.phase_of(install);
        let digest = object::digest(&parts.iter().map(|part| applied_digest(&part.manifest)).collect::<Vec<_>>());
        let is_rollout = install.status.rolled_out.as_ref() != Some(&digest);
        if is_rollout && let Gate::Closed { reason, message } = self.begin_rollout(install, &parts).await? {
            return Ok(Situation { phase, trend: Trend::Waiting, reason, message });
        }
        if !install.is_deleting() {
            install.hold().await?;
        }

        let applied = self.apply_stages(install, &mut parts).await;
        let shortfall = shortfall(phase, &parts[..applied], is_rollout);
        if is_rollout && shortfall.is_none() {
            self.finish_rollout(install, &parts).await?;
            install.status.observed_version = Some(self.version.to_string());
            install.status.rolled_out = Some(digest);
        }
        install.available = Some(install.status.observed_version.is_some() && is_serving(&parts));
        Ok(shortfall.unwrap_or_else(|| Situation {
            phase: Phase::Deployed,
            trend: Trend::Settled,
            reason: "Deployed",
            message: format!("version {} is ready", self.version),
        }))
    }

    /// The parts in the order of applying.
    async fn observe(&self, install: &Install<P::Spec>) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        for mut manifest in self.product.manifests(install.spec()?).await? {
            let id = Id::of(&manifest);
            let (live, failure) =
                self.store.get(&id).await.map_or_else(|error| (None, Some(error)), |live| (live, None));
            object::stamp(&mut manifest, live.as_ref(), install.as_owner(), &self.version);
            parts.push(Part { id, manifest, live, failure });
        }
        parts.sort_by_key(|part| (self.product.stage(&part.id), self.store.rank(&part.id)));
        Ok(parts)
    }

    /// Asks the product, then records the target before any object changes. A rollout under way just goes on.
    async fn begin_rollout(&self, install: &mut Install<P::Spec>, parts: &[Part]) -> Result<Gate> {
        let version = self.version.to_string();
        let gate = match &install.status.target_version {
            None => self.product.before_create(install, &self.strangers(install, parts).await?).await?,
            Some(target) if *target == version && install.status.rolled_out.is_none() => return Ok(Gate::Open),
            Some(_) => self.product.before_update(install).await?,
        };
        if let Gate::Open = gate {
            let phase = self.phase_of(install);
            let (reason, message) = match (phase, &install.status.observed_version) {
                (Phase::Upgrading, Some(old)) => ("Upgrading", format!("upgrading from {old} to {version}")),
                (_, Some(_)) => ("Updating", "rolling out changed settings".into()),
                (_, None) => ("Deploying", format!("installing version {version}")),
            };
            install.status.target_version = Some(version);
            install.status.rolled_out = None;
            install.report(Situation::progressing(phase, reason, message)).await?;
        }
        Ok(gate)
    }

    async fn strangers(&self, install: &Install<P::Spec>, parts: &[Part]) -> Result<Vec<(Id, DynamicObject)>> {
        let mut found = Vec::new();
        for Part { id, live, failure, .. } in parts {
            if let Some(error) = failure {
                anyhow::bail!("cannot tell whether {id} exists: {error:#}");
            }
            found.extend(live.clone().map(|live| (id.clone(), live)));
        }
        // After the whole objects, which so outlast their metadata-only twins.
        found.extend(self.store.inventory().await?);
        found.retain(|(_, object)| !install.controls(object));
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        found.dedup_by(|(a, _), (b, _)| a == b);
        Ok(found)
    }

    /// Returns how many parts it reached. Where versions change, a stage waits until the one before it is ready.
    async fn apply_stages(&self, install: &Install<P::Spec>, parts: &mut [Part]) -> usize {
        let mut versions = parts.iter().filter_map(|part| object::version_of(part.live.as_ref()?));
        let in_order = match &install.status.observed_version {
            Some(observed) => *observed != self.version.to_string(),
            None => versions.any(|version| version != self.version),
        };
        let mut reached = 0;
        for stage in parts.chunk_by_mut(|a, b| self.product.stage(&a.id) == self.product.stage(&b.id)) {
            for part in stage.iter_mut().filter(|part| part.failure.is_none()) {
                part.failure = self.apply(install, part).await.err();
            }
            reached += stage.len();
            if in_order && !stage.iter().all(Part::is_done) {
                break;
            }
        }
        reached
    }

    async fn apply(&self, install: &Install<P::Spec>, part: &mut Part) -> Result<()> {
        let Part { id, manifest, live, .. } = part;
        let (reason, what) = match live.as_ref() {
            // It is made anew once it is gone.
            Some(live) if live.metadata.deletion_timestamp.is_some() => return Ok(()),
            Some(live) if ownership::is_intact(manifest, live) => return Ok(()),
            Some(live) if applied_digest(live) == applied_digest(manifest) => ("Repaired", "undid a change to"),
            Some(live) if applied_digest(live).is_none() => ("Adopted", "took over"),
            Some(_) => ("Updated", "updated"),
            None if install.status.rolled_out.is_some() => ("Repaired", "recreated"),
            None => ("Created", "created"),
        };
        *live = Some(self.store.apply(manifest, live.as_ref(), P::PREDECESSORS).await?);
        install.tell(reason, &format!("{what} {id}"));
        Ok(())
    }

    async fn finish_rollout(&self, install: &Install<P::Spec>, parts: &[Part]) -> Result<()> {
        let mut surplus = self.controlled(install).await?;
        surplus.retain(|(id, _)| parts.iter().all(|part| part.id != *id));
        self.delete_each(install, &surplus, "Pruned").await?;
        match install.status.observed_version {
            None => self.product.after_create(install, &self.store).await,
            Some(_) => self.product.after_update(install, &self.store).await,
        }
    }
}

/// Before a first install, only the objects themselves can tell what was there.
fn newest_version<S>(install: &Install<S>, parts: &[Part]) -> Option<Version> {
    match &install.status.target_version {
        Some(target) => parse_version(target).ok(),
        None => parts.iter().filter_map(|part| object::version_of(part.live.as_ref()?)).max(),
    }
}

fn is_serving(parts: &[Part]) -> bool {
    parts.iter().filter(|part| part.id.is_deployment()).all(|part| part.readiness() < Readiness::Down)
}

/// What keeps these parts from being done, worst first.
fn shortfall(phase: Phase, parts: &[Part], is_rollout: bool) -> Option<Situation> {
    let failures = parts.iter().filter_map(|part| Some(format!("{}: {:#}", part.id, part.failure.as_ref()?)));
    let failures: Vec<_> = failures.collect();
    if !failures.is_empty() {
        return Some(Situation::degraded(phase, "ApplyFailed", format!("cannot apply {}", failures.join("; "))));
    }
    let named = |test: &dyn Fn(&Part) -> bool| {
        let names: Vec<_> = parts.iter().filter(|part| test(part)).map(|part| part.id.to_string()).collect();
        Some(names.join(", ")).filter(|names| !names.is_empty())
    };
    if let Some(names) = named(&|part| !part.is_done() && part.live.as_ref().is_some_and(readiness::is_stuck)) {
        return Some(Situation::degraded(phase, "RolloutStuck", format!("past the progress deadline: {names}")));
    }
    if let Some(names) = named(&|part| !is_rollout && part.readiness() >= Readiness::Short) {
        return Some(Situation::degraded(phase, "Unavailable", format!("not fully available: {names}")));
    }
    let deployments = named(&|part| !part.is_done() && part.id.is_deployment());
    let names = deployments.or_else(|| named(&|part| !part.is_done()))?;
    Some(Situation::progressing(phase, "RollingOut", format!("waiting for {names}")))
}
