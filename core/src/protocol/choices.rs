//! A form's choices must be strings, so any others are shown as their JSON, and mapped back in the answer.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The real choices of each field of one form that has any that are not strings.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Choices(IndexMap<String, Vec<Value>>);

impl Choices {
    /// Rewrites a form's schema so that all its choices are strings.
    pub(crate) fn show_as_text(form: &mut Value) -> Result<Self, String> {
        let mut all = IndexMap::new();
        for (name, field) in form.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            let is_list = field["type"] == "array";
            let Some(item) = (if is_list { field.get_mut("items") } else { Some(&mut *field) }) else { continue };
            join_lists(item);
            let mut shown = choices_in(item);
            if shown.iter().all(|choice| choice.is_string()) {
                continue;
            }
            let real: Vec<Value> = shown.iter().map(|choice| (**choice).clone()).collect();
            if real.iter().map(text_of).collect::<HashSet<_>>().len() < real.len() {
                return Err(format!("form field {name:?} has two choices that would look the same"));
            }
            shown.iter_mut().for_each(|choice| **choice = text_of(choice).into());
            item["type"] = "string".into();
            if let Some(default) = field.get_mut("default") {
                each_value(default, |value| *value = text_of(value).into());
            }
            all.insert(name.clone(), real);
        }
        Ok(Self(all))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts the real choices into the result of `elicitation/create`.
    pub(crate) fn restore(&self, answer: &mut Value) {
        for (name, real) in &self.0 {
            let Some(given) = answer.get_mut("content").and_then(|content| content.get_mut(name)) else { continue };
            each_value(given, |value| {
                if let Some(choice) = real.iter().find(|choice| *value == text_of(choice)) {
                    *value = choice.clone();
                }
            });
        }
    }
}

/// Choices of several types are generated as one list for each type.
fn join_lists(schema: &mut Value) {
    let lists = schema["anyOf"].as_array().and_then(|branches| {
        branches.iter().map(|branch| branch["enum"].as_array().cloned()).collect::<Option<Vec<_>>>()
    });
    if let (Some(lists), Some(schema)) = (lists, schema.as_object_mut()) {
        schema.shift_remove("anyOf");
        schema.insert("enum".into(), lists.concat().into());
        schema.insert("type".into(), "string".into());
    }
}

/// The values of an `enum`, or of the branches that give each choice a title.
fn choices_in(schema: &mut Value) -> Vec<&mut Value> {
    let mut choices = Vec::new();
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("enum", Value::Array(values)) => choices.extend(values),
            ("oneOf" | "anyOf", Value::Array(branches)) => {
                choices.extend(branches.iter_mut().filter_map(|branch| branch.get_mut("const")));
            }
            _ => {}
        }
    }
    choices
}

fn text_of(choice: &Value) -> String {
    choice.as_str().map_or_else(|| choice.to_string(), String::from)
}

fn each_value(given: &mut Value, mut change: impl FnMut(&mut Value)) {
    match given {
        Value::Array(values) => values.iter_mut().for_each(change),
        single => change(single),
    }
}
