//! Sets of namespaces, as label selectors.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use catalog_api::LabelSelector;
use catalog_rules::syntax::{self, is_label_value, is_qualified_name};
use kube::core::{Expression, Selector};

/// The API server sets this label on every namespace, and it cannot be changed.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub fn by_name(names: BTreeSet<String>) -> Result<LabelSelector> {
    for name in &names {
        ensure!(syntax::is_dns_subdomain(name) && is_label_value(name), "{name:?} is not a valid namespace name");
    }
    Ok(Selector::from(Expression::In(NAME_LABEL.into(), names)).into())
}

pub fn nobody() -> LabelSelector {
    Selector::from(Expression::DoesNotExist(NAME_LABEL.into())).into()
}

/// The namespaces, if the selector does nothing but name them.
pub fn named_in(selector: &LabelSelector) -> Option<BTreeSet<String>> {
    match Vec::from_iter(Selector::try_from(selector.clone()).ok()?).as_slice() {
        [Expression::In(key, names)] if key == NAME_LABEL => Some(names.clone()),
        [Expression::Equal(key, name)] if key == NAME_LABEL => Some([name.clone()].into()),
        _ => None,
    }
}

/// kubectl's notation: `a=1,b!=2,c in (3,4),d notin (5),e,!f`.
pub fn parse_selector(text: &str) -> Result<LabelSelector, String> {
    let mut in_list = false;
    let terms = text.split(|c| {
        in_list = c == '(' || (in_list && c != ')');
        c == ',' && !in_list
    });
    let expressions = terms.map(|term| expression(term.trim())).collect::<Result<Vec<_>, _>>()?;
    let mut equalities = BTreeSet::new();
    match expressions.iter().find(|term| matches!(term, Expression::Equal(key, _) if !equalities.insert(key))) {
        Some(second) => Err(format!("{second} cannot hold together with the other value: use KEY in (A,B)")),
        None => Ok(Selector::from_iter(expressions).into()),
    }
}

fn expression(term: &str) -> Result<Expression, String> {
    let key = |key: &str| match is_qualified_name(key.trim()) {
        true => Ok(key.trim().to_owned()),
        false => Err(format!("in {term:?}, the key must be {}", syntax::QUALIFIED_NAME)),
    };
    let value = |value: &str| match is_label_value(value.trim()) {
        true => Ok(value.trim().to_owned()),
        false => Err(format!("in {term:?}, a value must be {}", syntax::LABEL_VALUE)),
    };
    if let Some((head, list)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values = list.split(',').map(value).collect::<Result<_, _>>()?;
        return match head.trim().rsplit_once(' ') {
            Some((name, "in")) => Ok(Expression::In(key(name)?, values)),
            Some((name, "notin")) => Ok(Expression::NotIn(key(name)?, values)),
            _ => Err(format!("in {term:?}, expected in or notin before the list")),
        };
    }
    Ok(match (term.split_once("!="), term.split_once("==").or(term.split_once('=')), term.strip_prefix('!')) {
        (Some((name, other)), ..) => Expression::NotEqual(key(name)?, value(other)?),
        (_, Some((name, same)), _) => Expression::Equal(key(name)?, value(same)?),
        (.., Some(name)) => Expression::DoesNotExist(key(name)?),
        _ => Expression::Exists(key(term)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_selectors_of_kubectl() {
        let selector = parse_selector("a=1, b == 2,c!=3,d in (4, 5),e notin (6),example.com/f,!g").unwrap();
        let read_back = Selector::try_from(selector).unwrap().to_string();
        assert_eq!(read_back, "a=1,b=2,c notin (3),d in (4,5),e notin (6),example.com/f,!g");
    }

    #[test]
    fn a_typo_never_becomes_a_wider_selector() {
        for text in ["", "a=1,", "a b", "a=1,a=2", "a in 1", "a is (1)", "a in (1", "a=b=c"] {
            assert!(parse_selector(text).is_err(), "{text}");
        }
    }
}
