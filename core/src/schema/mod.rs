//! JSON Schema: checking schemas, making generated ones portable, and repairing and validating values.

mod explain;
mod header_params;
mod lint;
mod name_patterns;
mod patterns;
mod plain;
mod portable;
mod questions;
mod repair;
mod walk;

use std::sync::{Arc, OnceLock};

use jsonschema::{ValidationOptions, Validator, ValidatorMap};
use serde_json::Value;

pub(crate) use header_params::{HeaderParam, HeaderType, header_params};
pub use lint::portability_problems;
use name_patterns::NamePatterns;
pub use portable::form_schema;
pub(crate) use portable::{checking_schema, input_schema, output_schema};
pub(crate) use questions::{check_answer, check_question, withhold_unaccepted};
pub(crate) use walk::has_type;

/// A schema that values can be checked against. The dialect is 2020-12 unless `$schema` names another.
#[derive(Clone)]
pub struct Schema {
    source: Value,
    name_patterns: NamePatterns,
    validators: Arc<Validators>,
}

/// Each is built when it is first needed.
#[derive(Default)]
struct Validators {
    whole: OnceLock<Result<Validator, String>>,
    /// One for every subschema, which only repair needs.
    parts: OnceLock<Option<ValidatorMap>>,
}

fn options(source: &Value) -> ValidationOptions<'static> {
    // The specification forbids fetching a `$ref`, even if another crate has turned that feature on.
    let options = jsonschema::options().offline();
    if patterns::may_backtrack(source) { patterns::with_clock(options) } else { options }
}

fn build(source: &Value) -> Result<Validator, String> {
    options(source).build(source).map_err(|error| match error.kind() {
        jsonschema::error::ValidationErrorKind::Referencing(_) => {
            format!("a $ref or $schema cannot be resolved, and other documents are never fetched: {error}")
        }
        _ if error.instance_path().is_empty() => error.to_string(),
        _ => format!("at {}: {error}", error.instance_path()),
    })
}

impl Schema {
    /// Takes a schema. An invalid one, or one with a `$ref` to another document, is refused.
    pub fn compile(source: Value) -> Result<Self, String> {
        let schema = Self { name_patterns: NamePatterns::of(&source), source, validators: Arc::default() };
        if !plain::is_plain(&schema.source) {
            schema.validator()?;
        }
        Ok(schema)
    }

    /// The schema as it was given.
    pub fn source(&self) -> &Value {
        &self.source
    }

    /// Validates a value. The error names each wrong field, what was expected and what came.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        patterns::timed(|| if self.takes(value)? { Ok(()) } else { self.refuse(value) })
    }

    /// Whether the property of that name, if there is one, takes `value`.
    pub(crate) fn takes_member(&self, name: &str, value: &Value) -> bool {
        let property = self.parts().and_then(|parts| parts.get(&format!("#/properties/{}", walk::escape(name))));
        property.is_none_or(|property| property.is_valid(value))
    }

    fn takes(&self, value: &Value) -> Result<bool, String> {
        Ok(self.name_patterns.match_in_time(&self.source, "", value) && self.validator()?.is_valid(value))
    }

    fn refuse<T>(&self, value: &Value) -> Result<T, String> {
        if !self.name_patterns.match_in_time(&self.source, "", value) {
            return Err(patterns::TOO_SLOW.into());
        }
        Err(explain::problems(&self.source, self.validator()?, value))
    }

    fn validator(&self) -> Result<&Validator, String> {
        self.validators.whole.get_or_init(|| build(&self.source)).as_ref().map_err(String::clone)
    }

    fn parts(&self) -> Option<&ValidatorMap> {
        self.validators.parts.get_or_init(|| options(&self.source).build_map(&self.source).ok()).as_ref()
    }

    /// Repairs what is invalid as sent and certain in meaning, then validates. Returns whether `value` changed.
    pub fn admit(&self, value: &mut Value) -> Result<bool, String> {
        patterns::timed(|| self.repair_and_check(value))
    }

    fn repair_and_check(&self, value: &mut Value) -> Result<bool, String> {
        let valid = self.takes(value)?;
        if valid && !repair::has_whole_float(value) {
            return Ok(false);
        }
        let repaired = self.parts().and_then(|parts| repair::repaired(self, parts, value));
        match repaired {
            Some(repaired) if self.takes(&repaired)? => {
                *value = repaired;
                Ok(true)
            }
            _ if valid => Ok(false),
            // What repair could mend is not reported, so that the model sees only what it must change.
            partly => self.refuse(partly.as_ref().unwrap_or(value)),
        }
    }
}

impl std::fmt::Debug for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Schema").field(&self.source).finish()
    }
}
