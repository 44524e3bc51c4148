//! Any JSON as arguments: what is admitted is valid, and what was valid keeps its meaning.
#![no_main]

use std::sync::LazyLock;

use ferrule_core::schema::Schema;
use serde_json::{Value, json};

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let (integer, string) = (json!({"type": "integer"}), json!({"type": "string"}));
    let again = json!({"$ref": "#"});
    let source = json!({
        "type": "object",
        "properties": {
            "i": integer,
            "s": string,
            "n": {"type": ["number", "null"], "minimum": 0},
            "b": {"type": "boolean"},
            "e": {"enum": [1, "1", true, null, [2]]},
            "l": {"type": "array", "items": integer, "uniqueItems": true},
            "t": {"type": "array", "prefixItems": [integer, string], "items": false},
            "u": {"anyOf": [integer, {"type": "array", "items": again}, again]},
            "o": {"oneOf": [{"type": "number"}, integer, {"type": "boolean"}, again]},
            "a": {"allOf": [again, {"required": ["i"]}]},
            "c": {"if": {"required": ["s"]}, "then": again, "else": {"additionalProperties": integer}},
            "a/~ %é": integer,
        },
        "patternProperties": {"^x": integer},
        "additionalProperties": false,
    });
    Schema::compile(source).unwrap()
});

/// Equal, but for `1.0` having become `1`.
fn means_the_same(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Number(a), Value::Number(b)) => a == b || (a.is_f64() && a.as_f64() == b.as_f64()),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| means_the_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| means_the_same(a, b))
        }
        _ => before == after,
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(sent) = serde_json::from_str::<Value>(text) else { return };
    let (was_valid, mut value) = (SCHEMA.check(&sent).is_ok(), sent.clone());
    match SCHEMA.admit(&mut value) {
        Ok(changed) => {
            assert_eq!(changed, value != sent);
            assert_eq!(SCHEMA.check(&value), Ok(()));
            assert!(!was_valid || means_the_same(&sent, &value), "{sent} became {value}");
        }
        Err(problems) => assert!(!was_valid && value == sent && !problems.is_empty() && problems.len() < 50_000),
    }
});
