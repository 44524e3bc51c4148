//! Repair of what models really send: JSON inside a string, `890.0` for an integer, null for "not given".
//!
//! A part of a value is touched only where its schema refuses it as sent, and only if it has one reading.

use jsonschema::ValidatorMap;
use serde_json::Value;

use super::Schema;
use super::name_patterns::NamePatterns;
use super::walk::{self, escape, patterns_of};
use crate::json;

/// Whole numbers below this are exact as floats.
const EXACT_BELOW: f64 = 9_007_199_254_740_992.0;
/// Bounds recursion through values, JSON inside strings and `$ref`s together.
const DEEPEST: usize = 256;
/// The limit on a message's values does not see those inside strings, so this bounds them.
const MOST_VALUES_IN_STRINGS: usize = 1_000_000;

/// The value with everything mended that can be, or `None` if that changes nothing.
pub(super) fn repaired(schema: &Schema, parts: &ValidatorMap, value: &Value) -> Option<Value> {
    let work_left = 100_000 + 64 * walk::size(value) + 8 * text_bytes(value);
    let (root, name_patterns) = (&schema.source, &schema.name_patterns);
    let mut repair = Repair { root, parts, name_patterns, work_left, values_left: MOST_VALUES_IN_STRINGS, depth: 0 };
    let mut copy = value.clone();
    repair.mend(&mut copy, "", root);
    // An argument with such a number reaches the handler as the text that was sent, so it must stay as it is.
    if json::has_rounded_number(value) {
        for (name, sent) in value.as_object()?.iter().filter(|(_, sent)| json::has_rounded_number(sent)) {
            copy[name] = sent.clone();
        }
    }
    (repair.work_left > 0 && copy != *value).then_some(copy)
}

fn text_bytes(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(members) => members.values().map(text_bytes).sum(),
        scalar => scalar.as_str().map_or(0, str::len),
    }
}

pub(super) fn has_whole_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_whole_float),
        Value::Object(members) => members.values().any(has_whole_float),
        scalar => whole_float(scalar).is_some(),
    }
}

fn whole_float(value: &Value) -> Option<i64> {
    value.as_f64().filter(|n| value.is_f64() && n.fract() == 0.0 && n.abs() < EXACT_BELOW).map(|n| n as i64)
}

/// What a string says when it is read as JSON, if that is something other than a string.
fn read_as_json(text: &str) -> Option<Value> {
    let text = text.trim();
    if let Some(word) = ["true", "false"].into_iter().find(|word| text.eq_ignore_ascii_case(word)) {
        return Some(Value::Bool(word == "true"));
    }
    serde_json::from_str(text).ok().filter(|value: &Value| !value.is_string() && !json::has_rounded_number(value))
}

struct Repair<'a> {
    root: &'a Value,
    parts: &'a ValidatorMap,
    name_patterns: &'a NamePatterns,
    /// Nested unions multiply the readings to try, so the work is held to a multiple of the value's size.
    work_left: usize,
    values_left: usize,
    depth: usize,
}

impl Repair<'_> {
    fn accepts(&self, pointer: &str, value: &Value) -> bool {
        // A part without a validator is left alone.
        let part = self.parts.get(&format!("#{pointer}"));
        part.is_none_or(|validator| {
            self.name_patterns.match_in_time(self.root, pointer, value) && validator.is_valid(value)
        })
    }

    fn spend(&mut self, work: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(work);
        self.work_left > 0
    }

    fn read(&mut self, text: &str) -> Option<Value> {
        let at_most = memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).count();
        let left = self.values_left.checked_sub(at_most)?;
        read_as_json(text).inspect(|_| self.values_left = left)
    }

    fn mend(&mut self, value: &mut Value, pointer: &str, schema: &Value) {
        if self.depth == DEEPEST || !self.spend(1) {
            return;
        }
        let accepted = self.accepts(pointer, value);
        if accepted && !has_whole_float(value) {
            return;
        }
        self.depth += 1;
        if let Some(mut reading) = value.as_str().and_then(|text| self.read(text)) {
            self.spend(walk::size(&reading));
            self.mend(&mut reading, pointer, schema);
            // A reading of the right type is kept even if it is wrong, so that the error can say what is.
            let right_kind = !walk::has_type(schema, "string")
                && (walk::has_type(schema, walk::type_of(&reading))
                    || reading.is_number() && walk::has_type(schema, "number"));
            if right_kind || self.accepts(pointer, &reading) {
                *value = reading;
            }
        } else {
            self.mend_by_keywords(value, pointer, schema);
        }
        self.depth -= 1;
    }

    fn mend_by_keywords(&mut self, value: &mut Value, pointer: &str, schema: &Value) {
        if let Some((target, referred)) = schema["$ref"].as_str().and_then(|name| walk::resolve(self.root, name)) {
            self.mend(value, &target, referred);
        }
        match value {
            Value::Object(_) => self.mend_members(value, pointer, schema),
            Value::Array(items) => self.mend_items(items, pointer, schema),
            _ if walk::has_type(schema, "integer") && !walk::has_type(schema, "number") => {
                if let Some(whole) = whole_float(value) {
                    *value = whole.into();
                }
            }
            _ => {}
        }
        for (index, part) in schema["allOf"].as_array().into_iter().flatten().enumerate() {
            self.mend(value, &format!("{pointer}/allOf/{index}"), part);
        }
        for keyword in ["anyOf", "oneOf"] {
            if let Some(branches) = schema[keyword].as_array() {
                self.mend_union(value, &format!("{pointer}/{keyword}"), branches);
            }
        }
        if schema.get("if").is_some() {
            let keyword = if self.accepts(&format!("{pointer}/if"), value) { "then" } else { "else" };
            self.mend(value, &format!("{pointer}/{keyword}"), &schema[keyword]);
        }
    }

    fn mend_members(&mut self, value: &mut Value, pointer: &str, schema: &Value) {
        let Some(members) = value.as_object_mut() else { return };
        let required = |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|n| n == name));
        members.retain(|name, member| {
            if let Some(property) = schema["properties"].get(name) {
                let pointer = format!("{pointer}/properties/{}", escape(name));
                let says_nothing = member.is_null() || member == "null";
                self.mend(member, &pointer, property);
                return !says_nothing || required(name) || self.accepts(&pointer, member);
            }
            for (pattern, property) in patterns_of(schema) {
                if self.spend(1000) && regex::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(name)) {
                    self.mend(member, &format!("{pointer}/patternProperties/{}", escape(pattern)), property);
                    return true;
                }
            }
            self.mend(member, &format!("{pointer}/additionalProperties"), &schema["additionalProperties"]);
            true
        });
    }

    fn mend_items(&mut self, items: &mut [Value], pointer: &str, schema: &Value) {
        // Before 2020-12, a tuple was an array under `items`.
        let (first, rest) =
            if schema["items"].is_array() { ("items", "additionalItems") } else { ("prefixItems", "items") };
        let rest_pointer = format!("{pointer}/{rest}");
        for (index, item) in items.iter_mut().enumerate() {
            match schema[first].get(index) {
                Some(positional) => self.mend(item, &format!("{pointer}/{first}/{index}"), positional),
                None => self.mend(item, &rest_pointer, &schema[rest]),
            }
        }
    }

    /// Takes a union's reading only if every branch that can read the value agrees on it.
    fn mend_union(&mut self, value: &mut Value, pointer: &str, branches: &[Value]) {
        let mut branches: Vec<_> =
            branches.iter().enumerate().map(|(index, branch)| (format!("{pointer}/{index}"), branch)).collect();
        if branches.iter().any(|(pointer, _)| self.accepts(pointer, value)) {
            branches.retain(|(pointer, _)| self.accepts(pointer, value));
        }
        let mut agreed: Option<Value> = None;
        for (pointer, branch) in branches {
            if !self.spend(walk::size(value)) {
                return;
            }
            let mut reading = value.clone();
            self.mend(&mut reading, &pointer, branch);
            if self.accepts(&pointer, &reading) && *agreed.get_or_insert_with(|| reading.clone()) != reading {
                return;
            }
        }
        if let Some(reading) = agreed {
            *value = reading;
        }
    }
}
