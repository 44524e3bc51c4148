//! JSON Schema: checking schemas, making generated ones portable, and repairing and validating values.

mod examine;
mod explain;
mod finding;
mod graph;
mod header_params;
mod lint;
mod name_patterns;
mod patterns;
mod plain;
mod portable;
mod questions;
mod repair;
mod union;
mod walk;

use std::borrow::Cow;
use std::sync::Arc;

use jsonschema::{ValidationOptions, Validator};
use once_cell::sync::OnceCell;
use serde_json::Value;

use examine::{Examiner, Mode};
use graph::Graph;
pub(crate) use header_params::{HeaderParam, HeaderType, header_params};
pub use lint::portability_problems;
use name_patterns::NamePatterns;
pub use portable::form_schema;
pub(crate) use portable::{checking_schema, input_schema, output_schema};
pub(crate) use questions::{check_answer, check_question, withhold_unaccepted};
pub(crate) use walk::has_type;

/// One repair can show the need for another, as when a string is read as an object that other keywords describe.
const MOST_REPAIR_ROUNDS: usize = 4;

/// A schema that values can be checked against. The dialect is 2020-12 unless `$schema` names another.
#[derive(Clone)]
pub struct Schema {
    source: Value,
    name_patterns: NamePatterns,
    /// Whether the graph gives the verdict. The validator is faster, but can take exponential time where references
    /// meet `unevaluatedProperties` or `unevaluatedItems`, or loop on one value.
    needs_graph: bool,
    validators: Arc<Validators>,
}

/// Each is built when it is first needed.
#[derive(Default)]
struct Validators {
    whole: OnceCell<Result<Validator, String>>,
    graph: OnceCell<Option<Graph>>,
}

fn options(source: &Value) -> ValidationOptions<'static> {
    // The specification forbids fetching a `$ref`, even if another crate has turned that feature on.
    let options = jsonschema::options().offline();
    // Formats and content are annotations, which drafts before 2019-09 would assert.
    let options = options.should_validate_formats(false).without_content_media_type_support("application/json");
    let encodings = ["base16", "base32", "base32hex", "base64", "base64url"];
    let options = encodings.into_iter().fold(options, ValidationOptions::without_content_encoding_support);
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
        let name_patterns = NamePatterns::of(&source);
        let mut schema = Self { name_patterns, needs_graph: false, source, validators: Arc::default() };
        if plain::is_plain(&schema.source) {
            return Ok(schema);
        }
        schema.validator()?;
        let uses = |keywords| walk::uses_any(&schema.source, keywords);
        if uses(&["$ref"]) || uses(&walk::DYNAMIC_REFERENCES) {
            let graph = schema.graph().ok_or("its references can be followed in too many ways")?;
            schema.needs_graph = uses(&["unevaluatedItems", "unevaluatedProperties"]) || graph.has_loop();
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
        let Some(graph) = self.graph() else { return true };
        let property = graph[Graph::ROOT].properties.get(name);
        property.is_none_or(|property| Examiner::new(graph).run(*property, value, Mode::Check).is_valid())
    }

    fn takes(&self, value: &Value) -> Result<bool, String> {
        if let Some(graph) = self.needs_graph.then(|| self.graph()).flatten() {
            return Ok(Examiner::new(graph).run(Graph::ROOT, value, Mode::Check).is_valid());
        }
        Ok(self.name_patterns.match_in_time(&self.source, value) && self.validator()?.is_valid(value))
    }

    fn refuse<T>(&self, value: &Value) -> Result<T, String> {
        if !self.name_patterns.match_in_time(&self.source, value) {
            return Err(patterns::TOO_SLOW.into());
        }
        let graph = self.graph().ok_or(explain::UNEXPLAINED)?;
        Err(explain::problems(graph, &Examiner::new(graph).run(Graph::ROOT, value, Mode::Check).problems, value))
    }

    fn validator(&self) -> Result<&Validator, String> {
        self.validators.whole.get_or_init(|| build(&self.source)).as_ref().map_err(String::clone)
    }

    fn graph(&self) -> Option<&Graph> {
        self.validators.graph.get_or_init(|| Graph::of(&self.source)).as_ref()
    }

    /// Repairs what is invalid as sent and certain in meaning, then validates. Returns whether `value` changed.
    pub fn admit(&self, value: &mut Value) -> Result<bool, String> {
        patterns::timed(|| if self.takes(value)? { Ok(self.write_integers(value)) } else { self.repair(value) })
    }

    /// Turns `7.0` into `7` where a valid value has it for an integer. Returns whether it had any.
    fn write_integers(&self, value: &mut Value) -> bool {
        let graph = repair::has_whole_float(value).then(|| self.graph()).flatten().filter(|graph| graph.has_integers);
        let edit = graph.and_then(|graph| Examiner::new(graph).run(Graph::ROOT, value, Mode::Valid).edit);
        edit.and_then(|edit| edit.sparing_rounded_numbers(value)).map(|edit| edit.apply(value)).is_some()
    }

    /// Repairs an invalid value, or leaves it as it is and says what is wrong.
    fn repair(&self, value: &mut Value) -> Result<bool, String> {
        let mut examiner = Examiner::new(self.graph().ok_or(explain::UNEXPLAINED)?);
        let mut copy = Cow::Borrowed(&*value);
        for _ in 0..MOST_REPAIR_ROUNDS {
            let found = examiner.run(Graph::ROOT, &copy, Mode::Repair);
            let edit = found.edit.filter(|_| found.needs_edit).and_then(|edit| edit.sparing_rounded_numbers(&copy));
            let Some(edit) = edit else { break };
            edit.apply(copy.to_mut());
            if self.takes(&copy)? {
                *value = copy.into_owned();
                self.write_integers(value);
                return Ok(true);
            }
        }
        // What repair could mend is not reported, so that the model sees only what it must change.
        self.refuse(&copy)
    }
}

impl std::fmt::Debug for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Schema").field(&self.source).finish()
    }
}
