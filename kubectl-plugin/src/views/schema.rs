//! A plan's parameters as a tree.

use catalog_api::{Class, ParameterSchema, Plan};
use catalog_rules::parameters::provision_defaults;
use serde_json::Value;

use super::tree::{self, Node};
use crate::{
    field_schema::{FieldSchema, as_typed},
    terminal::{Color, Page, Text, text::some_of},
};

/// `$ref` lets a small schema describe a tree of any size, so the output is limited.
const MAX_FIELDS: usize = 2000;
const MAX_LEVELS: usize = 12;
const MAX_CHOICES: usize = 60;

/// Adds a section for each of the plan's schemas, with `suffix` after each title.
pub fn sections(page: &mut Page, class: Option<&Class>, plan: &Plan, suffix: &str) {
    let spec = &plan.spec;
    let defaults = Value::from(class.map(|class| provision_defaults(class, plan)));
    let create = fields(&spec.instance_create_parameter_schema, &defaults);
    let none = || Page::of_lines(["The broker describes none."]);
    page.section(&format!("Parameters{suffix}"), if create.is_empty() { none() } else { create });
    let update = match &spec.instance_update_parameter_schema {
        Some(_) if spec.instance_update_parameter_schema == spec.instance_create_parameter_schema => {
            Page::of_lines(["The same."])
        }
        schema => fields(schema, &Value::Null),
    };
    page.section(&format!("Update parameters{suffix}"), update);
    page.section(
        &format!("Binding parameters{suffix}"),
        fields(&spec.service_binding_create_parameter_schema, &Value::Null),
    );
}

fn fields(schema: &Option<ParameterSchema>, defaults: &Value) -> Page {
    let schema = Value::from(schema.as_ref().map(ParameterSchema::parse));
    let mut walk = Walk { ancestors: Vec::new(), budget: MAX_FIELDS };
    let mut page = tree::render(&walk.children(FieldSchema::of(&schema), defaults));
    if walk.budget == 0 {
        page.line(format!("Only the first {MAX_FIELDS} fields are shown."));
    }
    page
}

struct Walk<'a> {
    ancestors: Vec<FieldSchema<'a>>,
    budget: usize,
}

impl<'a> Walk<'a> {
    fn children(&mut self, schema: FieldSchema<'a>, defaults: &Value) -> Vec<Node> {
        let schema = if schema.types().contains("array") { schema.item() } else { schema };
        if self.ancestors.len() == MAX_LEVELS || self.ancestors.iter().any(|ancestor| ancestor.is_same(&schema)) {
            return Vec::from_iter((!schema.keys().is_empty()).then(|| Node::new(Color::Dim.of("and so on"))));
        }
        self.ancestors.push(schema.clone());
        let (required, mut nodes) = (schema.required(), Vec::new());
        for key in schema.keys() {
            let Some(left) = self.budget.checked_sub(1) else { break };
            self.budget = left;
            let field = schema.field(key);
            let mut node = Node::new(heading(key, &field, required.contains(&key), defaults.get(key)));
            node.notes = notes(&field).into_iter().map(|note| Color::Dim.of(note)).collect();
            node.children = self.children(field, &defaults[key]);
            nodes.push(node);
        }
        self.ancestors.pop();
        nodes
    }
}

/// `size  integer, required, 1 to 100`. A default of the class or plan stands in for a required value.
pub fn heading(key: &str, schema: &FieldSchema, required: bool, preset: Option<&Value>) -> Text {
    let default = preset.or(schema.keyword("default")).filter(|default| !default.is_null());
    let default = default.map(|default| if *default == "" { default.to_string() } else { as_typed(default) });
    let facts = [
        Some(schema.type_name()).filter(|name| !name.is_empty()).map(Text::from),
        (required && preset.is_none()).then(|| Color::Yellow.of("required")),
        default.map(|default| format!("default {default}").into()),
    ];
    let facts = facts.into_iter().flatten().chain(schema.limits().into_iter().map(Text::from));
    Color::Bold.of(key)
        + facts.reduce(|all, fact| all + ", " + fact).map(|facts| Text::from("  ") + facts).unwrap_or_default()
}

pub fn notes(schema: &FieldSchema) -> Vec<String> {
    let choices = [("One of", schema.choices()), ("Each one of", schema.item().choices())];
    let choices = choices.into_iter().filter(|(_, choices)| !choices.is_empty());
    let choices =
        choices.map(|(lead, choices)| format!("{lead}: {}", some_of(choices.into_iter().map(as_typed), MAX_CHOICES)));
    schema.description().lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).chain(choices).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        let schema = serde_json::from_value(json!({"properties": {"child": {"$ref": "#"}}})).unwrap();
        let text = fields(&schema, &Value::Null).render();
        assert_eq!(console::strip_ansi_codes(&text), "child  object\n└─ and so on\n");
    }

    #[test]
    fn a_schema_that_multiplies_is_cut() {
        let level =
            |n: usize| Value::from_iter((0..9).map(|key| (key.to_string(), json!({"$ref": format!("#/l{}", n + 1)}))));
        let mut schema: catalog_api::JsonObject =
            (1..20).map(|n| (format!("l{n}"), json!({"properties": level(n)}))).collect();
        schema.insert("properties".into(), level(0));
        let text = fields(&Some(schema.into()), &Value::Null).render();
        assert!(text.ends_with("Only the first 2000 fields are shown.\n"));
    }
}
