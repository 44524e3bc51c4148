//! Finding the subschemas of a schema.

use serde_json::{Map, Value};

/// Keywords whose value maps names to schemas.
const NAMED: [&str; 5] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
/// Keywords whose value is a schema or an array of schemas.
const UNNAMED: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

pub(super) const DYNAMIC_REFERENCES: [&str; 2] = ["$dynamicRef", "$recursiveRef"];

/// A schema directly inside another.
pub(super) struct Child<'a> {
    pub(super) keyword: &'a str,
    /// The name or index under the keyword, if it has several schemas.
    pub(super) key: Option<String>,
    pub(super) schema: &'a Value,
}

impl Child<'_> {
    pub(super) fn pointer(&self, parent: &str) -> String {
        match &self.key {
            Some(key) => format!("{parent}/{}/{}", self.keyword, escape(key)),
            None => format!("{parent}/{}", self.keyword),
        }
    }
}

pub(super) fn children(schema: &Value) -> Vec<Child<'_>> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let child = |key, schema| Child { keyword, key, schema };
        match value {
            Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                found.extend(named.iter().map(|(name, schema)| child(Some(name.clone()), schema)));
            }
            _ if !UNNAMED.contains(&keyword.as_str()) => {}
            Value::Array(listed) => {
                found.extend(listed.iter().enumerate().map(|(index, schema)| child(Some(index.to_string()), schema)));
            }
            single => found.push(child(None, single)),
        }
    }
    found
}

/// Calls `change` with each schema directly inside `schema`, and the keyword that holds it.
pub(super) fn change_children(schema: &mut Value, mut change: impl FnMut(&str, &mut Value)) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match value {
            Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                named.values_mut().for_each(|schema| change(keyword, schema));
            }
            _ if !UNNAMED.contains(&keyword.as_str()) => {}
            Value::Array(listed) => listed.iter_mut().for_each(|schema| change(keyword, schema)),
            single => change(keyword, single),
        }
    }
}

/// Every object at any depth, so every subschema, even under a keyword that is not known here.
pub(super) fn objects_in(root: &Value) -> Vec<&Value> {
    let (mut found, mut pending) = (Vec::new(), vec![root]);
    while let Some(part) = pending.pop() {
        found.extend(part.is_object().then_some(part));
        pending.extend(part.as_array().into_iter().flatten());
        pending.extend(part.as_object().into_iter().flat_map(Map::values));
    }
    found
}

/// Whether one of the keywords may be used anywhere in a schema.
pub(super) fn uses_any(root: &Value, keywords: &[&str]) -> bool {
    objects_in(root).iter().any(|part| keywords.iter().any(|keyword| part.get(keyword).is_some()))
}

/// Each key of `patternProperties`, with its schema.
pub(super) fn patterns_of(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["patternProperties"].as_object().into_iter().flatten()
}

/// One step of a JSON pointer.
pub(super) fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// The schema that a `$ref` within the document names, and its JSON pointer.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<(String, &'a Value)> {
    let fragment = percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    if fragment.is_empty() || fragment.starts_with('/') {
        return root.pointer(&fragment).map(|schema| (fragment.into_owned(), schema));
    }
    let mut pending = vec![(String::new(), root)];
    while let Some((pointer, schema)) = pending.pop() {
        if schema["$anchor"] == *fragment {
            return Some((pointer, schema));
        }
        pending.extend(children(schema).iter().map(|child| (child.pointer(&pointer), child.schema)));
    }
    None
}

/// Whether the schema's `type` is `name`, or a list with it.
pub(crate) fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || schema["type"].as_array().is_some_and(|names| names.iter().any(|n| n == name))
}

/// The name that `type` has for a value's type.
pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
