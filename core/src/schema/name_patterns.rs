//! The keys of `patternProperties` that may backtrack. The validator matches those off the clock, so the names that
//! they may apply to are first tried against them on it.

use std::collections::{HashMap, HashSet};

use jsonschema::Validator;
use serde_json::{Value, json};

use super::patterns::{is_fancy, on_the_clock};
use super::walk::{self, objects_in, patterns_of};

/// Keywords whose schemas apply to the value itself, and those whose schemas apply to its items.
const FOR_THE_VALUE: [&str; 8] = ["allOf", "anyOf", "dependentSchemas", "else", "if", "not", "oneOf", "then"];
const FOR_ITEMS: [&str; 5] = ["additionalItems", "contains", "items", "prefixItems", "unevaluatedItems"];
/// Keywords that are not followed here. Behind them, any part of the schema may apply.
const NOT_FOLLOWED: [&str; 3] = ["$dynamicRef", "$recursiveRef", "dependencies"];

#[derive(Clone)]
pub(super) struct NamePatterns(HashMap<String, Validator>);

impl NamePatterns {
    pub(super) fn of(root: &Value) -> Self {
        let keys = objects_in(root).into_iter().flat_map(|part| patterns_of(part).map(|(pattern, _)| pattern));
        let compile =
            |pattern: &String| Some((pattern.clone(), jsonschema::validator_for(&json!({"pattern": pattern})).ok()?));
        Self(keys.filter(|pattern| is_fancy(pattern)).filter_map(compile).collect())
    }

    /// Tries a value for the part of `root` at `pointer`. False if the time is over.
    pub(super) fn match_in_time(&self, root: &Value, pointer: &str, value: &Value) -> bool {
        self.0.is_empty() || self.try_names(root, root.pointer(pointer).into_iter().collect(), value).is_some()
    }

    fn try_names<'a>(&self, root: &'a Value, schemas: Vec<&'a Value>, value: &Value) -> Option<()> {
        match value {
            Value::Array(items) => {
                let inner: Vec<_> = applying(root, schemas).into_iter().flat_map(|s| under(s, &FOR_ITEMS)).collect();
                items.iter().try_for_each(|item| self.try_names(root, inner.clone(), item))
            }
            Value::Object(members) => {
                let schemas = applying(root, schemas);
                members
                    .iter()
                    .try_for_each(|(name, member)| self.try_names(root, self.for_member(&schemas, name)?, member))
            }
            _ => Some(()),
        }
    }

    /// The schemas that may apply to a member. `None` if the time is over.
    fn for_member<'a>(&self, schemas: &[&'a Value], name: &str) -> Option<Vec<&'a Value>> {
        let (mut found, text) = (Vec::new(), Value::from(name));
        for schema in schemas {
            found.push(schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
            found.push(&schema["unevaluatedProperties"]);
            for (pattern, property) in patterns_of(schema) {
                if self.0.get(pattern).map_or(Some(true), |fancy| on_the_clock(&text, || fancy.is_valid(&text)))? {
                    found.push(property);
                }
            }
        }
        Some(found)
    }
}

fn under<'a>(schema: &'a Value, keywords: &[&str]) -> impl Iterator<Item = &'a Value> {
    walk::children(schema).into_iter().filter(|child| keywords.contains(&child.keyword)).map(|child| child.schema)
}

/// These schemas, and all that they may apply to the same value.
fn applying<'a>(root: &'a Value, mut pending: Vec<&'a Value>) -> Vec<&'a Value> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    while let Some(schema) = pending.pop() {
        if !schema.is_object() || !seen.insert(std::ptr::from_ref(schema)) {
            continue;
        }
        match schema["$ref"].as_str().map(|reference| walk::resolve(root, reference)) {
            _ if NOT_FOLLOWED.iter().any(|keyword| schema.get(keyword).is_some()) => return objects_in(root),
            Some(None) => return objects_in(root),
            referred => pending.extend(referred.flatten().map(|(_, target)| target)),
        }
        pending.extend(under(schema, &FOR_THE_VALUE));
        found.push(schema);
    }
    found
}
