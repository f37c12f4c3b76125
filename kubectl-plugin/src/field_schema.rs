//! Reads a JSON Schema for display and for typing `--param` values. Validation is in `catalog_rules`.

use std::collections::{BTreeSet, HashSet};

use catalog_rules::wording::type_of;
use serde_json::Value;

/// The part of a schema that describes one field of the parameters.
#[derive(Clone)]
pub struct FieldSchema<'a> {
    root: &'a Value,
    /// The subschemas that apply here, those that always do first.
    parts: Vec<Part<'a>>,
}

#[derive(Clone, Copy)]
struct Part<'a> {
    schema: &'a Value,
    /// False within a `oneOf`, an `anyOf` or an `if`.
    always: bool,
}

impl<'a> FieldSchema<'a> {
    pub fn of(root: &'a Value) -> Self {
        Self::gather(root, vec![Part { schema: root, always: true }])
    }

    fn gather(root: &'a Value, mut parts: Vec<Part<'a>>) -> Self {
        let mut seen: HashSet<_> = parts.iter().map(|part| std::ptr::from_ref(part.schema)).collect();
        let mut next = 0;
        while let Some(&Part { schema, always }) = parts.get(next) {
            let listed = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
            let referred = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
            let joined = referred.into_iter().chain(listed("allOf")).map(|schema| Part { schema, always });
            let branches = listed("oneOf").chain(listed("anyOf")).chain(schema.get("then")).chain(schema.get("else"));
            let found = joined.chain(branches.map(|schema| Part { schema, always: false }));
            parts.extend(found.filter(|part| seen.insert(std::ptr::from_ref(part.schema))));
            next += 1;
        }
        parts.retain(|part| part.schema.is_object());
        parts.sort_by_key(|part| !part.always);
        Self { root, parts }
    }

    fn descend(&self, child: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let parts = self.parts.iter().filter_map(|part| Some(Part { schema: child(part.schema)?, ..*part }));
        Self::gather(self.root, parts.collect())
    }

    pub fn field(&self, key: &str) -> Self {
        if self.declares(key) {
            return self.descend(|schema| schema["properties"].get(key));
        }
        // With one pattern there is no need to match it: a key that does not is refused later.
        let patterned = |schema: &'a Value| schema["patternProperties"].as_object().filter(|all| all.len() == 1);
        self.descend(|schema| {
            let additional = schema.get("additionalProperties").filter(|additional| additional.is_object());
            additional.or_else(|| patterned(schema)?.values().next())
        })
    }

    pub fn item(&self) -> Self {
        self.descend(|schema| schema["items"].get(0).or(schema.get("items")))
    }

    /// Whether both come from the same subschema, which is how a recursive schema is detected.
    pub fn is_same(&self, other: &Self) -> bool {
        let with_fields = |field: &Self| field.all("properties").next().map(std::ptr::from_ref);
        with_fields(self).is_some() && with_fields(self) == with_fields(other)
    }

    fn all(&self, keyword: &'a str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.schema.get(keyword))
    }

    /// The keyword's value, unless it belongs to just one of several alternatives.
    pub fn keyword(&self, keyword: &'a str) -> Option<&'a Value> {
        let only = self.parts.len() == 1;
        self.parts.iter().filter(|part| part.always || only).find_map(|part| part.schema.get(keyword))
    }

    pub fn declares(&self, key: &str) -> bool {
        self.all("properties").any(|properties| properties.get(key).is_some())
    }

    /// The declared fields: the required ones in the schema's order, then the rest by name.
    pub fn keys(&self) -> Vec<&'a str> {
        let declared = self.all("properties").filter_map(Value::as_object).flatten();
        let mut rest: BTreeSet<_> = declared.filter(|(_, schema)| **schema != false).map(|(key, _)| &**key).collect();
        let mut keys = self.required();
        keys.iter().for_each(|key| _ = rest.remove(key));
        keys.extend(rest);
        keys
    }

    pub fn required(&self) -> Vec<&'a str> {
        let lists = self.parts.iter().filter(|part| part.always).filter_map(|part| part.schema["required"].as_array());
        let mut seen = HashSet::new();
        lists.flatten().filter_map(Value::as_str).filter(|key| seen.insert(*key)).collect()
    }

    pub fn choices(&self) -> Vec<&'a Value> {
        if let Some(listed) = self.keyword("enum").and_then(Value::as_array) {
            return listed.iter().collect();
        }
        let mut seen = HashSet::new();
        let choices = self.all("enum").filter_map(Value::as_array).flatten().chain(self.all("const"));
        choices.filter(|choice| seen.insert(*choice)).collect()
    }

    /// The JSON types that may stand here; none if the schema does not say.
    pub fn types(&self) -> BTreeSet<&'a str> {
        let declared = self.all("type").flat_map(|kind| kind.as_array().map_or(std::slice::from_ref(kind), |all| all));
        let mut types: BTreeSet<_> = declared.filter_map(Value::as_str).collect();
        if types.is_empty() {
            types.extend(self.choices().into_iter().map(|choice| -> &str { type_of(choice) }));
            types.extend(self.all("properties").next().map(|_| "object"));
        }
        types
    }

    pub fn description(&self) -> &'a str {
        self.all("description").chain(self.all("title")).find_map(Value::as_str).unwrap_or_default()
    }

    /// `integer`, `list of string`, `string or null`.
    pub fn type_name(&self) -> String {
        let name = |kind: &str| match (kind, Vec::from_iter(self.item().types()).as_slice()) {
            ("array", []) => "list".to_owned(),
            ("array", items) => format!("list of {}", items.join(" or ")),
            _ => kind.to_owned(),
        };
        self.types().into_iter().map(name).collect::<Vec<_>>().join(" or ")
    }

    /// The constraints on a value, other than its type and its enum.
    pub fn limits(&self) -> Vec<String> {
        let range = |low, high, unit| match (self.keyword(low), self.keyword(high)) {
            (Some(low), Some(high)) => Some(format!("{low} to {high}{unit}")),
            (Some(low), None) => Some(format!("at least {low}{unit}")),
            (None, Some(high)) => Some(format!("at most {high}{unit}")),
            (None, None) => None,
        };
        // In draft 4 these two are flags on the inclusive bound.
        let exclusive = |keyword, inclusive| match self.keyword(keyword)? {
            Value::Bool(true) => self.keyword(inclusive),
            bound => Some(bound).filter(|bound| bound.is_number()),
        };
        let limits = [
            range("minimum", "maximum", ""),
            exclusive("exclusiveMinimum", "minimum").map(|bound| format!("above {bound}")),
            exclusive("exclusiveMaximum", "maximum").map(|bound| format!("below {bound}")),
            self.keyword("multipleOf").map(|step| format!("in steps of {step}")),
            range("minLength", "maxLength", " characters"),
            range("minItems", "maxItems", " items"),
            self.keyword("format").map(|format| format!("format {}", as_typed(format))),
            self.keyword("pattern").map(|pattern| format!("matching {}", as_typed(pattern))),
        ];
        limits.into_iter().flatten().collect()
    }
}

/// A value as it would be typed after `KEY=`.
pub fn as_typed(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_and_branches_are_followed_but_only_what_always_holds_is_required() {
        let schema = json!({
            "$ref": "#/definitions/base",
            "definitions": {"base": {"$ref": "#", "required": ["zone"], "properties": {
                "zone": {"oneOf": [{"enum": ["a"]}, {"const": "b"}]},
            }}},
            "oneOf": [{"required": ["disks"], "properties": {"disks": {"type": "array", "items": {"type": "integer"}}}}],
        });
        let field = FieldSchema::of(&schema);
        assert_eq!(field.keys(), ["zone", "disks"]);
        assert_eq!(field.required(), ["zone"]);
        assert_eq!(field.field("zone").choices(), [&json!("a"), &json!("b")]);
        assert_eq!(field.field("disks").type_name(), "list of integer");
    }
}
