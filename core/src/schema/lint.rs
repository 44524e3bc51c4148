//! What known clients reject in a schema that is otherwise valid.

use serde_json::Value;

use super::walk;

/// The parts of a tool's schema that some widely used clients refuse, each with its place.
pub fn portability_problems(schema: &Value) -> Vec<String> {
    let mut problems = Vec::new();
    for keyword in ["anyOf", "oneOf", "allOf", "not", "$ref"] {
        if schema.get(keyword).is_some() {
            problems.push(format!("{keyword} at the root"));
        }
    }
    if schema.get("$schema").is_some() {
        problems.push("$schema at the root".into());
    }
    if schema["type"] != "object" {
        problems.push(r#"a root without "type": "object""#.into());
    }
    inspect(schema, "#", &mut problems);
    problems
}

fn inspect(schema: &Value, pointer: &str, problems: &mut Vec<String>) {
    if walk::has_type(schema, "array") && schema.get("items").is_none() {
        problems.push(format!("an array without items at {pointer}"));
    }
    if schema.get("enum").is_some() && schema.get("type").is_none() {
        problems.push(format!("an enum without a type at {pointer}"));
    }
    for child in walk::children(schema) {
        let pointer = child.pointer(pointer).escape_debug().to_string();
        if child.keyword == "properties" && child.schema.as_object().is_none_or(|keywords| keywords.is_empty()) {
            problems.push(format!("a boolean or empty schema at {pointer}"));
        }
        if child.schema.get("$ref").is_some() {
            problems.push(format!("a $ref at {pointer}"));
        }
        inspect(child.schema, &pointer, problems);
    }
}
