//! Collects parameters from flags, files and prompts.

mod assign;
pub mod prompt;

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
pub use assign::unset;
use catalog_api::{JsonObject, KeyRef, ParametersFrom, Plan, RawObject};
use catalog_input::{Budget, MAX_REQUEST_MIB, Source};
use catalog_rules::{
    parameters::{Purpose, overlaid},
    wording::type_of,
};
use serde_json::Value;

use crate::{field_schema::FieldSchema, svcat, terminal};

#[derive(clap::Args)]
#[command(next_help_heading = "Parameters")]
pub struct ParameterFlags {
    /// A parameter, typed by the plan's schema. KEY may be a dotted path; repeat it for a list; KEY:=JSON is taken as is
    #[arg(short, long, value_name = "KEY=VALUE")]
    param: Vec<String>,
    /// Parameters from a YAML or JSON file, or - for standard input; --param overrides them
    #[arg(long, value_name = "FILE")]
    params_file: Option<PathBuf>,
    /// Parameters as a JSON object
    #[arg(long, value_name = "OBJECT")]
    params_json: Option<String>,
    /// A Secret key that holds a JSON object of parameters or, with PATH=, the one value for that path
    #[arg(short, long, value_name = "[PATH=]NAME[KEY]", value_parser = parse_source, value_delimiter = ',')]
    secret: Vec<(String, KeyRef)>,
    /// Like --secret, from a ConfigMap
    #[arg(long, value_name = "[PATH=]NAME[KEY]", value_parser = parse_source, value_delimiter = ',')]
    configmap: Vec<(String, KeyRef)>,
    /// Standard input can be read only once, however many objects get the parameters.
    #[arg(skip)]
    file_content: OnceCell<JsonObject>,
}

fn parse_source(text: &str) -> Result<(String, KeyRef), &'static str> {
    let (path, source) = text.split_once('=').unwrap_or(("", text));
    let parts = source.strip_suffix(']').and_then(|source| source.split_once('['));
    let (name, key) = parts
        .filter(|(name, key)| !name.trim().is_empty() && !key.trim().is_empty())
        .ok_or("expected NAME[KEY] or PATH=NAME[KEY], in quotes if your shell takes [ for a pattern")?;
    Ok((path.into(), KeyRef { name: name.trim().into(), key: key.trim().into() }))
}

impl ParameterFlags {
    pub fn is_set(&self) -> bool {
        !self.param.is_empty() || self.params_file.is_some() || self.params_json.is_some() || !self.sources().is_empty()
    }

    /// Merges the file, the JSON and each `--param` into `parameters`.
    pub fn apply(&self, parameters: &mut Value, schemas: &[Value]) -> Result<()> {
        self.apply_documents(parameters)?;
        assign(parameters, &self.param, schemas)
    }

    /// The parameters and the sources of a new instance or binding.
    pub fn for_new_object(&self, schema: Value) -> Result<(Value, Vec<ParametersFrom>)> {
        let (mut parameters, mut sources) = (Value::from(JsonObject::new()), self.sources());
        if svcat::is_active() {
            self.apply_documents(&mut parameters)?;
            for (key, value) in svcat::parameters::assignments(&self.param)? {
                parameters[&key] = assign::fitted(value, &FieldSchema::of(&schema).field(&key));
            }
            svcat::parameters::keep_last_of_each_secret(&mut sources);
        } else {
            self.apply(&mut parameters, &[schema])?;
        }
        Ok((parameters, sources))
    }

    fn apply_documents(&self, parameters: &mut Value) -> Result<()> {
        let mut lay_over =
            |over| *parameters = overlaid(parameters.as_object().unwrap_or(&JsonObject::new()), over).into();
        if let Some(path) = &self.params_file {
            let content = self.file_content.get().cloned().map_or_else(|| read_file(path), Ok)?;
            lay_over(self.file_content.get_or_init(|| content).clone());
        }
        if let Some(json) = &self.params_json {
            match serde_json::from_str(json).context("--params-json is not JSON")? {
                Value::Null if svcat::is_active() => {}
                Value::Object(fields) => lay_over(fields),
                other => bail!("--params-json holds a {}, not an object", type_of(&other)),
            }
        }
        Ok(())
    }

    pub fn sources(&self) -> Vec<ParametersFrom> {
        let source = |path: &String| ParametersFrom { path: path.clone(), ..ParametersFrom::default() };
        let secrets =
            self.secret.iter().map(|(path, key)| ParametersFrom { secret_key_ref: Some(key.clone()), ..source(path) });
        let config_maps = self
            .configmap
            .iter()
            .map(|(path, key)| ParametersFrom { config_map_key_ref: Some(key.clone()), ..source(path) });
        secrets.chain(config_maps).collect()
    }
}

/// Sets each `KEY=VALUE`. The first schema with a key gives its type.
pub fn assign(parameters: &mut Value, assignments: &[String], schemas: &[Value]) -> Result<()> {
    assign::assign_all(parameters, assignments, &Vec::from_iter(schemas.iter().map(FieldSchema::of)))
}

fn read_file(path: &Path) -> Result<JsonObject> {
    let budget = Budget::default();
    let source = Source::read(path, &budget)?;
    let (value, warnings) = source.single_value(&budget)?;
    ensure!(
        value.to_string().len() <= MAX_REQUEST_MIB << 20,
        "{} holds more than the {MAX_REQUEST_MIB} MiB that the API server takes in one object",
        source.name
    );
    warnings.iter().for_each(terminal::warn);
    match value {
        Value::Null => Ok(JsonObject::new()),
        Value::Object(fields) => Ok(fields),
        other => bail!("{} holds a {}, not keys with values", source.name, type_of(&other)),
    }
}

/// A plan's schema; `null` if there is no plan or no schema.
pub fn schema(plan: Option<&Plan>, purpose: Purpose) -> Value {
    plan.and_then(|plan| purpose.schema(plan)).map(|schema| schema.parse()).into()
}

/// The value for `spec.parameters`, which is omitted if it is empty.
pub fn for_spec(parameters: Value) -> Option<RawObject> {
    if let Value::Object(fields) = parameters { (!fields.is_empty()).then(|| fields.into()) } else { None }
}
