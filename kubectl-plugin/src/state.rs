//! How a broker, an instance or a binding stands, read from its status.

use catalog_api::{Binding, Broker, Condition, ConditionType, Conditions, Instance, Progress, Reason};

use crate::{
    cluster::Noun,
    terminal::{self, Text, Tone},
};

/// What the controller reports on.
pub trait Tracked: Noun {
    fn conditions(&self) -> &Conditions;
    /// The generation that the conditions speak of. The Go release wrote only the reconciled one on some kinds.
    fn observed_generation(&self) -> i64;
    fn progress(&self) -> Option<&Progress>;

    /// Whether the status speaks of the present spec.
    fn is_current(&self) -> bool {
        self.observed_generation() >= self.meta().generation.unwrap_or_default()
    }

    fn is_ready(&self) -> bool {
        self.is_current() && self.conditions().is_ready() && !self.is_terminating()
    }

    /// Why nothing more happens until a person acts.
    fn standstill(&self) -> Option<&Condition> {
        let stops = [ConditionType::Stalled, ConditionType::Failed];
        stops.into_iter().find_map(|stop| self.conditions().holding(stop)).filter(|_| self.is_current())
    }

    /// Whether it is a broker whose catalog could not be had.
    fn is_unreachable(&self) -> bool {
        let is_error = |headline: &Condition| headline.reason.starts_with("Error");
        self.progress().is_none() && self.is_current() && self.headline().is_some_and(is_error)
    }

    /// The condition that best says what is going on.
    fn headline(&self) -> Option<&Condition> {
        let conditions = self.conditions();
        let unready = conditions.get(ConditionType::Ready).filter(|_| !conditions.is_ready());
        let notable = [ConditionType::Reconciling, ConditionType::Drifted, ConditionType::SharingWithdrawn];
        self.standstill()
            .or(conditions.holding(ConditionType::Paused))
            .or(unready)
            .or_else(|| notable.into_iter().find_map(|notable| conditions.holding(notable)))
            .or(conditions.get(ConditionType::Ready))
    }

    /// The error of the last attempt, while another is to come.
    fn last_error(&self) -> Option<&str> {
        self.progress()?.retry.as_ref().map(|retry| retry.last_error.as_str()).filter(|error| !error.is_empty())
    }

    /// The headline's message, with the broker's last error if it lacks that.
    fn story(&self) -> String {
        let Some(headline) = self.headline() else { return "The controller has not looked at it yet.".into() };
        let message = if headline.message.is_empty() { &headline.reason } else { &headline.message };
        match self.last_error().filter(|error| !message.contains(error)) {
            Some(error) => format!("{message} (last error: {error})"),
            None => message.clone(),
        }
    }

    /// What a person can do about the headline.
    fn advice(&self) -> Option<String> {
        match self.headline() {
            None => Some(format!("If this lasts, run `{}`.", terminal::command("doctor"))),
            Some(headline) if headline.type_ == ConditionType::Paused.as_str() => {
                Some(format!("Run `{}` on what is paused.", terminal::command("resume")))
            }
            Some(headline) => {
                Some(Reason::parse(&headline.reason)?.advice()?.replace("kubectl catalog", *terminal::PROGRAM))
            }
        }
    }

    /// The STATUS column: one word, then whatever else holds, as in `Ready,Paused`.
    fn status_word(&self) -> Text {
        let conditions = self.conditions();
        let word = match conditions.summary() {
            _ if self.is_terminating() => "Deleting",
            "" => "Pending",
            summary => summary,
        };
        let troubled = self.standstill().is_some() || self.last_error().is_some();
        let tone = match word {
            "Ready" => Tone::Good,
            _ if troubled || word.starts_with("Error") => Tone::Bad,
            _ => Tone::Busy,
        };
        let remarks =
            [ConditionType::Stalled, ConditionType::Paused, ConditionType::Drifted, ConditionType::SharingWithdrawn];
        let remarks = remarks.into_iter().filter(|remark| conditions.holds(*remark)).map(ConditionType::as_str);
        let remarks = remarks.filter(|remark| *remark != word && (word, *remark) != ("Failed", "Stalled"));
        remarks.fold(tone.of(word), |text, remark| text + Tone::Busy.of(format!(",{remark}")))
    }
}

impl Tracked for Broker {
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

macro_rules! tracked_by_progress {
    ($($kind:ty),*) => {
        $(impl Tracked for $kind {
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
tracked_by_progress!(Instance, Binding);
