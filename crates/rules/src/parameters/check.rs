//! Which schema parameters are held against, and what an update is excused from.

use std::cell::LazyCell;

use catalog_api::{JsonObject, ParameterSchema, Plan, Properties, SigningKey, checksum};
use serde_json::Value;

use super::redaction::unredact;
use super::{Parameters, into_object};
use crate::schema::{Place, Problem, Quote, Report, Schemas, Step, has_property};
use crate::wording::quoted;
use crate::{FieldErrorKind, Findings};

/// A plan has a schema for each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Create,
    Update,
    Bind,
}

impl Purpose {
    pub fn schema(self, plan: &Plan) -> Option<&ParameterSchema> {
        match self {
            Self::Create => plan.spec.instance_create_parameter_schema.as_ref(),
            Self::Update => plan.spec.instance_update_parameter_schema.as_ref(),
            Self::Bind => plan.spec.service_binding_create_parameter_schema.as_ref(),
        }
    }

    fn field(self) -> &'static str {
        match self {
            Self::Create => "instanceCreateParameterSchema",
            Self::Update => "instanceUpdateParameterSchema",
            Self::Bind => "serviceBindingCreateParameterSchema",
        }
    }
}

/// What belongs in a plan's `status.schemaErrors`.
pub fn schema_errors(schemas: &Schemas, plan: &Plan) -> Vec<String> {
    let error = |purpose: Purpose| Some(format!("{} {}", purpose.field(), schemas.why_broken(purpose.schema(plan)?)?));
    [Purpose::Create, Purpose::Update, Purpose::Bind].into_iter().filter_map(error).collect()
}

pub struct Update {
    pub findings: Findings,
    /// What goes into the call. Status records all of the parameters, so that the rest stays unchanged next time.
    pub send: JsonObject,
}

impl Parameters {
    /// Holds all of the parameters against one of the plan's schemas. A missing or broken schema refuses nothing.
    pub fn check(&self, schemas: &Schemas, plan: &Plan, purpose: Purpose, quote: Quote) -> Findings {
        self.report(schemas, plan, purpose, &self.values.clone().into(), quote).into()
    }

    /// Holds what differs from `previous`, which the broker has, against the update schema. What has not changed and
    /// does not fit that schema is left out of the call.
    pub fn check_update(&self, schemas: &Schemas, plan: &Plan, previous: &Properties, quote: Quote) -> Update {
        let now = Value::from(self.values.clone());
        let before = Before::new(previous, &now, &self.checksum_key);
        let mut report = self.report(schemas, plan, Purpose::Update, &now, quote);
        report.warnings.retain(|warning| warning.place.0.is_empty() || !before.has_same(&warning.place));

        let mut send = now.clone();
        for excused in report.errors.extract_if(.., |fault| before.excuses(fault)) {
            before.what_to_leave_out(&excused).inspect(|place| place.remove_from(&mut send));
        }
        let mut send = into_object(send);

        // A rule about the whole object, such as `not` or `maxProperties`, names no key to excuse.
        if report.errors.iter().any(|fault| fault.place.0.is_empty()) {
            send.retain(|key, _| !before.has_same(&Place::of_keys([key.as_str()])));
            if self.report(schemas, plan, Purpose::Update, &send.clone().into(), quote).errors.is_empty() {
                report.errors.clear();
            }
        }
        let create_schema = LazyCell::new(|| Value::from(Purpose::Create.schema(plan).map(ParameterSchema::parse)));
        for fault in report.errors.iter_mut().filter(|fault| fault.kind == FieldErrorKind::Forbidden) {
            if fault.place.within(&before.values).is_some() || has_property(&create_schema, &fault.place) {
                fault.message =
                    "can be set only when the instance is created; the plan does not let an update change it".into();
            }
        }
        Update { findings: report.into(), send }
    }

    fn report(&self, schemas: &Schemas, plan: &Plan, purpose: Purpose, values: &Value, quote: Quote) -> Report {
        match purpose.schema(plan).map(|schema| schemas.compiled(schema)) {
            None => Report::default(),
            Some(Ok(schema)) => schema.check(values, &self.unseen, quote),
            Some(Err(why)) => {
                let message =
                    format!("not checked, since the schema of plan {} {why}", quoted(&plan.spec.external_name));
                Report {
                    errors: Vec::new(),
                    warnings: vec![Problem::new(FieldErrorKind::Invalid, Place::default(), message)],
                }
            }
        }
    }
}

/// The parameters that the broker has, beside those that it is to get.
struct Before<'a> {
    values: Value,
    now: &'a Value,
    /// Values from Secrets of which the checksum says only that at least one has changed.
    in_doubt: Vec<Place>,
}

impl<'a> Before<'a> {
    fn new(previous: &Properties, now: &'a Value, key: &SigningKey) -> Self {
        let shown = previous.parameters.clone().unwrap_or_default();
        let (guess, hidden) = unredact(&shown, |place| Some(place.within(now).cloned().unwrap_or_default()));
        if checksum::matches(&previous.parameter_checksum, &guess, key) {
            return Self { values: guess.into(), now, in_doubt: Vec::new() };
        }
        Self { values: shown.into(), now, in_doubt: if hidden.len() > 1 { hidden } else { Vec::new() } }
    }

    fn has_same(&self, place: &Place) -> bool {
        let text = |root| place.within(root).map(|value| checksum::go_json(value, checksum::Integers::Exact));
        // As text, since the API server stores 1.0 as 1.
        text(&self.values) == text(self.now)
    }

    fn excuses(&self, fault: &Problem) -> bool {
        match fault.kind {
            FieldErrorKind::Required => self.has_same(&fault.place.parent()),
            FieldErrorKind::Forbidden if self.in_doubt.iter().any(|hidden| fault.place.0.starts_with(&hidden.0)) => {
                true
            }
            _ => self.has_same(&fault.place),
        }
    }

    fn what_to_leave_out(&self, fault: &Problem) -> Option<Place> {
        let place = match fault.kind {
            FieldErrorKind::Forbidden => return Some(fault.place.clone()),
            FieldErrorKind::Required => fault.place.parent(),
            _ => fault.place.clone(),
        };
        // A list with an item missing would be another list.
        let outside_lists = Place(place.0.into_iter().take_while(|step| matches!(step, Step::Key(_))).collect());
        self.has_same(&outside_lists).then_some(outside_lists)
    }
}
