//! Interprets the status of a broker, an instance or a binding.

use catalog_api::{Binding, Broker, Condition, ConditionType, Conditions, Instance, Progress, Reason};

use crate::{
    cluster::CatalogKind,
    terminal::{self, Color, Text},
    unreadable::{self, is_unreadable},
};

/// A kind whose status has conditions.
pub trait HasStatus: CatalogKind {
    fn conditions(&self) -> &Conditions;
    /// The generation that the conditions describe. On some kinds the Go release wrote only `reconciledGeneration`.
    fn observed_generation(&self) -> i64;
    fn progress(&self) -> Option<&Progress>;

    /// Whether the status describes the current generation.
    fn is_current(&self) -> bool {
        self.observed_generation() >= self.meta().generation.unwrap_or_default()
    }

    fn is_ready(&self) -> bool {
        self.is_current() && self.conditions().is_ready() && !self.is_terminating() && !is_unreadable(self)
    }

    /// The `Stalled` or `Failed` condition, which lasts until a user acts.
    fn blocking_condition(&self) -> Option<&Condition> {
        let types = [ConditionType::Stalled, ConditionType::Failed];
        types.into_iter().find_map(|type_| self.conditions().holding(type_)).filter(|_| self.is_current())
    }

    /// Whether this is a broker whose catalog could not be fetched.
    fn is_unreachable(&self) -> bool {
        let is_error = |primary: &Condition| primary.reason.starts_with("Error");
        self.progress().is_none() && self.is_current() && self.primary_condition().is_some_and(is_error)
    }

    /// The condition that best says what is going on.
    fn primary_condition(&self) -> Option<&Condition> {
        let conditions = self.conditions();
        let unready = conditions.get(ConditionType::Ready).filter(|_| !conditions.is_ready());
        let notable = [
            ConditionType::Reconciling,
            ConditionType::RestartingWorkloads,
            ConditionType::OldCredentialsInUse,
            ConditionType::Drifted,
            ConditionType::SharingWithdrawn,
            ConditionType::CallsFailing,
            ConditionType::Deprecated,
        ];
        self.blocking_condition()
            .or(conditions.holding(ConditionType::Paused))
            .or(unready)
            .or_else(|| notable.into_iter().find_map(|notable| conditions.holding(notable)))
            .or(conditions.get(ConditionType::Ready))
    }

    /// The error of the last attempt, if a retry is pending.
    fn last_error(&self) -> Option<&str> {
        self.progress()?.retry.as_ref().map(|retry| retry.last_error.as_str()).filter(|error| !error.is_empty())
    }

    /// The primary condition's message, with the last error appended unless the message contains it.
    fn status_message(&self) -> String {
        if let Some(fields) = unreadable::field_names(self) {
            return format!("Cannot read {fields}.");
        }
        let Some(primary) = self.primary_condition() else {
            return "The controller has not reconciled it yet.".into();
        };
        let message = if primary.message.is_empty() { &primary.reason } else { &primary.message };
        match self.last_error().filter(|error| !message.contains(error)) {
            Some(error) => format!("{message} (last error: {error})"),
            None => message.clone(),
        }
    }

    /// What the user can do about the primary condition.
    fn advice(&self) -> Option<String> {
        match self.primary_condition() {
            _ if is_unreadable(self) => {
                Some("Correct that with kubectl edit (for a status, add --subresource status), or delete it.".into())
            }
            None => Some(format!("If this lasts, run `{}`.", terminal::command("doctor"))),
            Some(primary) if primary.type_ == ConditionType::Paused.as_str() => {
                Some(format!("Run `{}` on what is paused.", terminal::command("resume")))
            }
            Some(primary) => {
                Some(Reason::parse(&primary.reason)?.advice()?.replace("kubectl catalog", *terminal::PROGRAM))
            }
        }
    }

    /// The STATUS column: a summary followed by other true conditions, as in `Ready,Paused`.
    fn status_label(&self) -> Text {
        let conditions = self.conditions();
        let word = match conditions.summary() {
            delayed @ "DeletionDelayed" => delayed,
            _ if self.is_terminating() => "Deleting",
            _ if is_unreadable(self) => "Unreadable",
            "" => "Pending",
            summary => summary,
        };
        let has_error = self.blocking_condition().is_some() || self.last_error().is_some() || is_unreadable(self);
        let color = match word {
            "Ready" => Color::Green,
            _ if has_error || word.starts_with("Error") => Color::Red,
            _ => Color::Yellow,
        };
        let extras = [
            ConditionType::Stalled,
            ConditionType::Paused,
            ConditionType::Drifted,
            ConditionType::SharingWithdrawn,
            ConditionType::RestartingWorkloads,
            ConditionType::OldCredentialsInUse,
            ConditionType::CallsFailing,
            ConditionType::Deprecated,
        ];
        let extras = extras.into_iter().filter(|extra| conditions.holds(*extra)).map(ConditionType::as_str);
        // A rotation that is retried leaves the binding Ready, with no condition of its own.
        let retried = conditions.warning().filter(|_| conditions.holds(ConditionType::Reconciling));
        let extras = retried.as_deref().into_iter().chain(extras.map(|extra| -> &str { extra }));
        let extras = extras.filter(|extra| *extra != word && (word, *extra) != ("Failed", "Stalled"));
        extras.fold(color.of(word), |text, extra| text + Color::Yellow.of(format!(",{extra}")))
    }
}

impl HasStatus for Broker {
    fn conditions(&self) -> &Conditions {
        &self.status.conditions
    }

    fn observed_generation(&self) -> i64 {
        self.status.observed_generation.unwrap_or(self.status.reconciled_generation)
    }

    fn progress(&self) -> Option<&Progress> {
        None
    }
}

macro_rules! status_from_progress {
    ($($kind:ty),*) => {
        $(impl HasStatus for $kind {
            fn conditions(&self) -> &Conditions {
                &self.status.progress.conditions
            }

            fn observed_generation(&self) -> i64 {
                let progress = &self.status.progress;
                progress.observed_generation.unwrap_or_default().max(progress.reconciled_generation)
            }

            fn progress(&self) -> Option<&Progress> {
                Some(&self.status.progress)
            }
        })*
    };
}
status_from_progress!(Instance, Binding);
