//! Validation errors written for a model: which field, what was expected and what came.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::paths::LocationSegment;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::walk;
use crate::error::quoted;

const MOST_PROBLEMS: usize = 8;
/// Collecting every error takes memory for each, so a large value reports only its first.
const LARGEST_FULLY_EXPLAINED: usize = 10_000;

pub(super) fn problems(schema: &Value, validator: &Validator, value: &Value) -> String {
    let errors: Vec<_> = if walk::size(value) <= LARGEST_FULLY_EXPLAINED {
        validator.iter_errors(value).collect()
    } else {
        validator.validate(value).err().into_iter().collect()
    };
    let mut lines = Vec::new();
    for error in &errors {
        describe(schema, value, error, &mut lines);
    }
    lines.dedup();
    if lines.len() > MOST_PROBLEMS {
        let more = lines.split_off(MOST_PROBLEMS).len();
        lines.push(format!("and {more} more"));
    }
    lines.join("; ")
}

fn describe(root: &Value, whole: &Value, error: &ValidationError<'_>, lines: &mut Vec<String>) {
    let field = field_name(error);
    let at = if field.is_empty() { String::new() } else { format!("{field}: ") };
    let got = || brief(error.instance());
    // The schema that holds the keyword that failed.
    let holder = error.schema_path().as_str().rsplit_once('/').and_then(|(parent, _)| root.pointer(parent));
    let holder = holder.unwrap_or(&Value::Null);
    lines.push(match error.kind() {
        Kind::Required { property } => {
            let name = property.as_str().unwrap_or_default();
            let expected = holder["properties"][name]["type"].as_str().map(|kind| format!(", expected {kind}"));
            let dot = if field.is_empty() { "" } else { "." };
            format!("{field}{dot}{name}: missing{}", expected.unwrap_or_default())
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            format!("{at}{}", unknown_names(unexpected.iter(), holder))
        }
        Kind::FalseSchema if error.schema_path().as_str().ends_with("/additionalProperties") => {
            let sent = whole.pointer(error.instance_path().as_str()).and_then(Value::as_object);
            format!("{at}{}", unknown_names(sent.into_iter().flat_map(|members| members.keys()), holder))
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let expected: Vec<_> = context.iter().map(|branch| wrong_kind(branch, error)).collect();
            let mut fitting = context.iter().zip(&expected).filter(|(_, expected)| expected.is_none());
            match (fitting.next(), fitting.next()) {
                (None, _) => {
                    let mut expected: Vec<_> = expected.iter().flatten().cloned().collect();
                    expected.dedup();
                    format!("{at}expected {}, got {}", expected.join(" or "), got())
                }
                (Some((only, _)), None) => {
                    return only.iter().for_each(|error| describe(root, whole, error, lines));
                }
                _ => {
                    let mut forms = Vec::new();
                    let firsts = context.iter().zip(&expected).filter(|(_, expected)| expected.is_none());
                    firsts.filter_map(|(branch, _)| branch.first()).for_each(|e| describe(root, whole, e, &mut forms));
                    format!("{at}fits none of the allowed forms ({})", cut(forms.join(" | "), 600))
                }
            }
        }
        _ => match expectation(error) {
            Some(expected) => format!("{at}expected {expected}, got {}", got()),
            None => format!("{at}{}", cut(error.masked_with(got()).to_string(), 400)),
        },
    });
}

/// What a union's branch expected, if it refused the value as a whole rather than a part of it.
fn wrong_kind(branch: &[ValidationError<'_>], union: &ValidationError<'_>) -> Option<String> {
    let whole = branch.iter().filter(|error| error.instance_path().as_str() == union.instance_path().as_str());
    whole.filter_map(expectation).max_by_key(String::len)
}

fn expectation(error: &ValidationError<'_>) -> Option<String> {
    Some(match error.kind() {
        Kind::Type { kind: TypeKind::Single(kind) } => kind.to_string(),
        Kind::Type { kind: TypeKind::Multiple(kinds) } => {
            kinds.iter().map(|kind| kind.to_string()).collect::<Vec<_>>().join(" or ")
        }
        Kind::Enum { options } => format!("one of {}", cut(options.to_string(), 400)),
        Kind::Constant { expected_value } => brief(expected_value),
        _ => return None,
    })
}

fn unknown_names<'a>(unknown: impl Iterator<Item = &'a String>, holder: &Value) -> String {
    let unknown: Vec<_> = unknown.take(MOST_PROBLEMS).map(|name| quoted(name)).collect();
    let known: Vec<_> = holder["properties"].as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
    let known = if known.is_empty() { "none are taken".into() } else { format!("the names are {}", known.join(", ")) };
    format!("unknown name {} ({known})", unknown.join(", "))
}

/// `items[2].name`
fn field_name(error: &ValidationError<'_>) -> String {
    let mut name = String::new();
    for segment in error.instance_path().segments() {
        match segment {
            LocationSegment::Index(index) => name += &format!("[{index}]"),
            LocationSegment::Property(key) if name.is_empty() => name.extend(key.escape_debug()),
            LocationSegment::Property(key) => name += &format!(".{}", key.escape_debug()),
        }
    }
    cut(name, 200)
}

fn brief(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        other => cut(other.to_string(), 120),
    }
}

fn cut(mut text: String, most: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(most) {
        text.replace_range(end.., "…");
    }
    text
}
