//! The parts of `describe` that brokers, instances and bindings share.

use catalog_api::{ConditionStatus, ConditionType, Progress, keys};
use k8s_openapi::{api::core::v1::Event, jiff::Timestamp};
use kube::ResourceExt;

use super::{age, identity, relative};
use crate::{
    state::HasStatus,
    terminal::{Color, Page, Text, text::counted},
};

const MAX_EVENTS: usize = 15;

/// The name, the status with its cause, and the advice.
pub fn heading<K: HasStatus>(object: &K) -> Page {
    let mut page = identity(Color::Bold.of(object.name_any()), object.meta().namespace.as_deref());
    page.field("Status", object.status_label() + " - " + object.status_message());
    if !object.is_current() && object.primary_condition().is_some() {
        page.field("Note", "The controller has not reconciled the latest change yet.");
    }
    page.field_if("What to do", object.advice().map(|advice| Color::Bold.of(advice)));
    page.field_if(
        "Deleting",
        object.meta().deletion_timestamp.as_ref().map(|time| format!("asked for {}", relative(time.0))),
    );
    let is_on = |key: &str| object.annotations().get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    page.field_if("Paused", is_on(keys::PAUSED).then_some("yes; no calls go to the broker"));
    page.field_if("Abandoned", is_on(keys::ABANDON).then_some("yes; its deletion will not call the broker"));
    if let Some(progress) = object.progress() {
        operation(&mut page, progress);
    }
    page
}

fn operation(page: &mut Page, progress: &Progress) {
    if let Some(operation) = progress.current_operation {
        let started = progress.operation_start_time.as_ref().map(|time| format!(", started {}", relative(time.0)));
        let stage = match (progress.orphan_mitigation_in_progress, progress.async_op_in_progress) {
            (true, _) => "; orphan mitigation is undoing an attempt with an unknown result",
            (false, true) => "; the broker is working on it",
            (false, false) => "",
        };
        page.field("Operation", format!("{operation:?}{}{stage}", started.unwrap_or_default()));
    }
    let refusal_message = progress.refusal.as_ref().map(|refusal| &refusal.message);
    page.field_if("Last error", refusal_message.or(progress.retry.as_ref().map(|retry| &retry.last_error)));
    if let Some(retry) = progress.retry.as_ref().filter(|_| progress.refusal.is_none()) {
        let when = retry.next_attempt_time.as_ref().map(|time| time.0).filter(|time| *time > Timestamp::now());
        let failures = counted(retry.attempts.try_into().unwrap_or_default(), "failed attempt");
        page.field("Next retry", format!("{}, after {failures}", when.map_or("now".into(), relative)));
    }
}

/// Conditions and Events. `events` is `None` for someone who may not read them.
pub fn history<K: HasStatus>(page: &mut Page, object: &K, events: Option<&[Event]>) {
    let conditions = object.conditions().0.iter().map(|condition| {
        let is_ready = condition.type_ == ConditionType::Ready.as_str();
        let color = if is_ready == (condition.status == ConditionStatus::True) { Color::Green } else { Color::Yellow };
        let since = condition.last_transition_time.as_ref().map(|time| age(time.0)).unwrap_or_default();
        let status = color.of(format!("{:?}", condition.status));
        [(&condition.type_).into(), status, (&condition.reason).into(), since.into(), (&condition.message).into()]
    });
    page.section("Conditions", Page::table(&["TYPE", "STATUS", "REASON", "AGE", "MESSAGE"], conditions));
    page.section("Events", events.map_or_else(|| Page::of_lines(["You may not list Events here."]), event_table));
}

fn event_table(events: &[Event]) -> Page {
    let mut events: Vec<_> = events.iter().collect();
    events.sort_by_key(|event| last_seen(event));
    let rows = events[events.len().saturating_sub(MAX_EVENTS)..].iter().map(|event| {
        let text = |field: &Option<String>| Text::from(field.as_deref().unwrap_or_default());
        let kind =
            if event.type_.as_deref() == Some("Warning") { Color::Yellow.of("Warning") } else { text(&event.type_) };
        let count = event.series.as_ref().and_then(|series| series.count).or(event.count).filter(|count| *count > 1);
        let when =
            last_seen(event).map(age).unwrap_or_default() + &count.map(|n| format!(" (x{n})")).unwrap_or_default();
        [kind, text(&event.reason), when.into(), text(&event.message)]
    });
    Page::table(&["TYPE", "REASON", "AGE", "MESSAGE"], rows)
}

fn last_seen(event: &Event) -> Option<Timestamp> {
    let precise =
        event.series.as_ref().and_then(|series| series.last_observed_time.as_ref()).or(event.event_time.as_ref());
    let coarse = event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref());
    precise.map(|time| time.0).or(coarse.map(|time| time.0))
}
