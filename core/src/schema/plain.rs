//! Recognises the schemas that are valid at a glance. Checking one properly means compiling the meta-schema, which
//! is the largest part of a native server's start.

use std::collections::HashSet;

use serde_json::Value;

use super::marks;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
/// A plain schema may be compiled on a host's thread, whose stack can be small.
const DEEPEST: usize = 8;

/// Whether a schema has only the commonest keywords, each in its simplest form, and so is sure to compile.
pub(super) fn is_plain(schema: &Value) -> bool {
    is_plain_within(schema, DEEPEST)
}

fn is_plain_within(schema: &Value, depth: usize) -> bool {
    let Some((keywords, depth)) = schema.as_object().zip(depth.checked_sub(1)) else { return false };
    keywords.iter().all(|(keyword, value)| match (keyword.as_str(), value) {
        ("type", Value::String(name)) => TYPES.contains(&name.as_str()),
        ("title" | "description" | "format", Value::String(_))
        | ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(_))
        | ("additionalProperties", Value::Bool(_)) => true,
        ("minLength" | "maxLength" | "minItems" | "maxItems", count) => count.is_u64(),
        ("default", value) => is_flat(value),
        ("anyOf", Value::Array(branches)) => {
            !branches.is_empty() && branches.iter().all(|it| is_plain_within(it, depth))
        }
        ("required" | "enum", Value::Array(names)) => are_distinct_strings(names),
        ("items" | "additionalProperties", item) => is_plain_within(item, depth),
        ("properties", Value::Object(properties)) => properties.values().all(|each| is_plain_within(each, depth)),
        (keyword, value) => keyword.starts_with(marks::PREFIX) && is_flat(value),
    })
}

fn are_distinct_strings(values: &[Value]) -> bool {
    values.iter().filter_map(Value::as_str).collect::<HashSet<_>>().len() == values.len()
}

/// Whether a value holds nothing that could be taken for a schema.
fn is_flat(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(|item| !item.is_object() && !item.is_array()),
        Value::Object(members) => members.is_empty(),
        _ => true,
    }
}
