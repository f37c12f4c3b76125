//! A broker's `catalogRestrictions`: label selectors over a few properties of classes and plans.

use catalog_api::{BrokerSpec, names::object_name};
use catalog_osb::catalog::{Plan, Service};

use crate::findings::Findings;
use crate::syntax::{LABEL_VALUE, is_label_value};
use crate::wording::{did_you_mean, list, nearest, quoted};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Property {
    ObjectName,
    ExternalName,
    ExternalId,
    Free,
    ClassName,
}

/// A class has the first three.
const PROPERTIES: [(&str, Property); 6] = [
    ("name", Property::ObjectName),
    ("spec.externalName", Property::ExternalName),
    ("spec.externalID", Property::ExternalId),
    ("spec.free", Property::Free),
    ("spec.clusterServiceClass.name", Property::ClassName),
    ("spec.serviceClass.name", Property::ClassName),
];

const FORMS: &str = "write p=v, p!=v, p in (a, b) or p notin (a, b)";

/// Every property always exists, so a bare `p` is "in none of no values", and `!p` "in one of no values".
#[derive(Debug)]
struct Requirement {
    property: Property,
    values: Vec<String>,
    among: bool,
}

#[derive(Debug, Default)]
pub struct Restrictions {
    class: Vec<Requirement>,
    plan: Vec<Requirement>,
}

impl Restrictions {
    pub fn parse(spec: &BrokerSpec) -> Result<Self, Findings> {
        let Some(given) = &spec.catalog_restrictions else { return Ok(Self::default()) };
        let mut findings = Findings::default();
        let class = requirements("serviceClass", &given.service_class, &PROPERTIES[..3], &mut findings);
        let plan = requirements("servicePlan", &given.service_plan, &PROPERTIES, &mut findings);
        if findings.errors.is_empty() { Ok(Self { class, plan }) } else { Err(findings) }
    }

    pub fn allows_service(&self, service: &Service) -> bool {
        self.class.iter().all(|requirement| {
            requirement.holds_for(&match requirement.property {
                Property::ExternalName => service.name.clone(),
                Property::ExternalId => service.id.clone(),
                _ => object_name(&service.id),
            })
        })
    }

    pub fn allows_plan(&self, service_id: &str, plan: &Plan) -> bool {
        self.plan.iter().all(|requirement| {
            requirement.holds_for(&match requirement.property {
                Property::ObjectName => object_name(&plan.id),
                Property::ExternalName => plan.name.clone(),
                Property::ExternalId => plan.id.clone(),
                Property::Free => plan.free.to_string(),
                Property::ClassName => object_name(service_id),
            })
        })
    }
}

fn requirements(
    field: &str,
    selectors: &[String],
    known: &[(&str, Property)],
    found: &mut Findings,
) -> Vec<Requirement> {
    let mut requirements = Vec::new();
    for (index, selector) in selectors.iter().enumerate().filter(|(_, selector)| !selector.trim().is_empty()) {
        match terms(selector).map(|term| Requirement::parse(term, known)).collect::<Result<Vec<_>, _>>() {
            Ok(parsed) => requirements.extend(parsed),
            Err(message) => found.invalid(format!("spec.catalogRestrictions.{field}[{index}]"), message),
        }
    }
    requirements
}

/// Splits at the commas outside parentheses.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let parts = selector.split(move |character| {
        inside = character == '(' || (inside && character != ')');
        character == ',' && !inside
    });
    parts.map(str::trim)
}

impl Requirement {
    fn parse(term: &str, known: &[(&str, Property)]) -> Result<Self, String> {
        let (name, among, values) =
            split(term).ok_or_else(|| format!("{} is not a selector: {FORMS}", quoted(term)))?;
        let names = || known.iter().map(|(name, _)| *name);
        let (_, property) = *known.iter().find(|(known, _)| *known == name).ok_or_else(|| {
            format!("unknown property {}{}: use {}", quoted(name), did_you_mean(nearest(name, names())), list(names()))
        })?;
        for value in &values {
            if !is_label_value(value) {
                return Err(format!("{} must be {LABEL_VALUE}; select such an entry by \"name\"", quoted(value)));
            }
            if property == Property::Free && !matches!(*value, "true" | "false") {
                return Err(format!("spec.free is true or false, not {}", quoted(value)));
            }
        }
        Ok(Self { property, among, values: values.into_iter().map(Into::into).collect() })
    }

    fn holds_for(&self, value: &str) -> bool {
        self.values.iter().any(|candidate| candidate == value) == self.among
    }
}

/// The property, whether it must be among the values, and the values.
fn split(term: &str) -> Option<(&str, bool, Vec<&str>)> {
    if let Some(name) = term.strip_prefix('!') {
        return Some((name.trim(), true, Vec::new()));
    }
    let Some(end) = term.find(|c: char| c.is_whitespace() || matches!(c, '=' | '!' | '(')) else {
        return (!term.is_empty()).then_some((term, false, Vec::new()));
    };
    let (name, rest) = term.split_at(end);
    let operators = [("==", true), ("=", true), ("!=", false), ("in", true), ("notin", false)];
    let (operator, among) = operators.into_iter().find(|(operator, _)| rest.trim_start().starts_with(operator))?;
    let operand = rest.trim_start()[operator.len()..].trim_start();
    if operator.ends_with('=') {
        return Some((name, among, vec![operand]));
    }
    Some((name, among, operand.strip_prefix('(')?.strip_suffix(')')?.split(',').map(str::trim).collect()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(list: &str, selectors: &[&str]) -> Result<Restrictions, Findings> {
        Restrictions::parse(&serde_json::from_value(json!({"catalogRestrictions": {list: selectors}})).unwrap())
    }

    #[test]
    fn a_plan_must_match_every_selector() {
        let plans = json!([{"id": "P1", "name": "small"}, {"id": "p2", "name": "large", "free": false}]);
        let catalog = json!({"services": [{"id": "Db", "name": "db", "plans": plans}]}).to_string();
        let service = &catalog_osb::Catalog::parse(&catalog).unwrap().services[0];
        let table: [(&[&str], &[&str]); 11] = [
            (&[""], &["small", "large"]),
            (&["spec.free=true"], &["small"]),
            (&[" spec.free == false "], &["large"]),
            (&["spec.externalName!=small"], &["large"]),
            (&["spec.externalName in (small, large),spec.externalID notin(P1)"], &["large"]),
            (&["spec.externalName=small", "spec.free=false"], &[]),
            (&["spec.externalName=Small"], &[]),
            (&["name=z50z1"], &["small"]),
            (&["spec.clusterServiceClass.name=z44zb", "spec.serviceClass.name!=x"], &["small", "large"]),
            (&["name"], &["small", "large"]),
            (&["!name"], &[]),
        ];
        for (selectors, expected) in table {
            let restrictions = parse("servicePlan", selectors).unwrap();
            let allowed = service.plans.iter().filter(|plan| restrictions.allows_plan(&service.id, plan));
            assert_eq!(allowed.map(|plan| plan.name.as_str()).collect::<Vec<_>>(), expected, "{selectors:?}");
        }
    }

    #[test]
    fn a_mistake_names_its_place_and_the_fix() {
        for (list, selector, words) in [
            ("serviceClass", "spec.externalname=a", "did you mean \"spec.externalName\"?"),
            ("serviceClass", "name=a,spec.free=true", "unknown property \"spec.free\""),
            ("serviceClass", "name in (a", "is not a selector"),
            ("serviceClass", "name=a,", "is not a selector"),
            ("serviceClass", "name like é", "is not a selector"),
            ("serviceClass", "name in (a b)", "\"a b\" must be"),
            ("servicePlan", "spec.free=yes", "true or false"),
        ] {
            let refusal = parse(list, &["name", selector]).unwrap_err().error_summary().unwrap();
            assert!(refusal.starts_with(&format!("spec.catalogRestrictions.{list}[1]: ")), "{refusal}");
            assert!(refusal.contains(words), "{refusal}");
        }
    }
}
