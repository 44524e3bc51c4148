//! What known clients reject in a schema that is otherwise valid.

use serde_json::Value;

use super::walk;

/// A part of a tool's schema that some widely used client cannot take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lint {
    /// What it is, and where.
    pub part: String,
    /// Who stumbles over it, and how.
    pub reason: &'static str,
    /// Whether most clients take it, or there is no other way to say the same.
    pub is_warning: bool,
}

/// The parts of an `inputSchema`, or else of an `outputSchema`, that some clients cannot take.
pub fn lint(schema: &Value, is_input: bool) -> Vec<Lint> {
    let mut linter = Linter { is_input, found: Vec::new() };
    for keyword in ["anyOf", "oneOf", "allOf", "not", "$ref"] {
        if schema.get(keyword).is_some() {
            linter.problem(format!("{keyword} at the root"), "model APIs want a plain object there");
        }
    }
    if schema["type"] != "object" {
        linter.problem(r#"a root without "type": "object""#.into(), "clients before 2026-07-28 require it");
    }
    if schema.get("$schema").is_some() {
        linter.warning("$schema at the root".into(), "a client that knows only one draft may refuse another");
    }
    linter.inspect(schema, "#");
    linter.found
}

struct Linter {
    /// Only an input schema is converted for a model.
    is_input: bool,
    found: Vec<Lint>,
}

impl Linter {
    fn problem(&mut self, part: String, reason: &'static str) {
        self.found.push(Lint { part, reason, is_warning: false });
    }

    fn warning(&mut self, part: String, reason: &'static str) {
        self.found.push(Lint { part, reason, is_warning: true });
    }

    fn inspect(&mut self, schema: &Value, pointer: &str) {
        if walk::has_type(schema, "array") && schema.get("items").is_none() {
            self.problem(format!("an array without items at {pointer}"), "model APIs need the type of the items");
        }
        if schema.get("enum").is_some() && schema.get("type").is_none() {
            self.problem(format!("an enum without a type at {pointer}"), "model APIs need a type for each value");
        }
        match schema.get("additionalProperties").filter(|_| self.is_input) {
            Some(Value::Bool(allowed)) => self.warning(
                format!("additionalProperties: {allowed} at {pointer}"),
                "google-genai raises an error on a boolean there",
            ),
            Some(_) => self.warning(
                format!("an object with free names at {pointer}"),
                "the strict modes of openai-agents and LangChain cannot express it",
            ),
            None => {}
        }
        for child in walk::children(schema) {
            let pointer = child.pointer(pointer).escape_debug().to_string();
            if child.keyword == "properties" && child.schema.as_object().is_none_or(|keywords| keywords.is_empty()) {
                self.problem(
                    format!("a boolean or empty schema at {pointer}"),
                    "google-genai and openai-agents raise an error on a boolean, and model APIs need a type",
                );
            }
            if self.is_input && child.schema.get("$ref").is_some() {
                self.warning(format!("a $ref at {pointer}"), "a client that does not follow it loses the type");
            }
            self.inspect(child.schema, &pointer);
        }
    }
}
