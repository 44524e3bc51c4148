//! Turns `name=value` words into a tool's arguments, typed by its schema.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::session::items;
use crate::Json;
use crate::schema::Schema;

/// The words of a command line, before the schema is known.
pub(super) enum Values {
    /// One JSON object, which is sent as it is.
    Whole(Json),
    Named(IndexMap<String, Vec<Word>>),
}

pub(super) enum Word {
    /// From `name=text`.
    Text(String),
    /// From `name:=json`.
    Json(Json),
}

impl Values {
    pub(super) fn parse(words: &[String]) -> Result<Self, String> {
        if let [only] = words
            && only.trim_start().starts_with('{')
        {
            return Json::parse(only).map(Self::Whole).map_err(|error| format!("the arguments are not JSON: {error}"));
        }
        let mut named = IndexMap::<_, Vec<_>>::new();
        for word in words {
            let pair = word.split_once('=').filter(|(name, _)| !name.is_empty());
            let (name, text) = pair.ok_or_else(|| format!("expected NAME=VALUE, not {word:?}"))?;
            let value = match name.strip_suffix(':') {
                Some(name) => Word::Json(Json::parse(text).map_err(|error| format!("{name}: not JSON: {error}"))?),
                None => Word::Text(text.into()),
            };
            named.entry(name.strip_suffix(':').unwrap_or(name).to_owned()).or_default().push(value);
        }
        Ok(Self::Named(named))
    }

    /// The arguments, checked against `schema` if that compiles.
    pub(super) fn typed(self, schema: &Value) -> Result<Json, String> {
        let named = match self {
            Self::Whole(object) => return Ok(object),
            Self::Named(named) => named,
        };
        let compiled = Schema::compile(schema.clone()).ok();
        let (mut tree, mut exact) = (crate::Object::new(), IndexMap::new());
        for (name, words) in named {
            let property = &schema["properties"][&name];
            let is_list = takes(property, "array") && !takes(property, "string");
            let value = match &words[..] {
                [Word::Json(json)] => {
                    exact.insert(name.clone(), json.clone());
                    words[0].to_value()?
                }
                // Repair never rounds, so it leaves such a number alone. A stand-in is checked in its place.
                [Word::Text(text)] if takes(property, "integer") && !takes(property, "string") && is_huge(text) => {
                    exact.insert(name.clone(), Json::parse(text).map_err(|error| format!("{name}: {error}"))?);
                    if text.starts_with('-') { i64::MIN } else { i64::MAX }.into()
                }
                [Word::Text(text)] if !is_list || text.trim_start().starts_with('[') || text == "null" => {
                    let needs_reading = compiled.is_none() && property.is_object() && !takes(property, "string");
                    serde_json::from_str(text).ok().filter(|_| needs_reading).unwrap_or_else(|| text.as_str().into())
                }
                _ if takes(property, "array") => words.iter().map(Word::to_value).collect::<Result<_, _>>()?,
                _ => return Err(format!("{name} is given more than once")),
            };
            tree.insert(name, value);
        }
        let mut tree = Value::Object(tree);
        compiled.map(|schema| schema.admit(&mut tree)).transpose()?;
        let member = |(name, value): (&String, &Value)| {
            let text = exact.get(name).map_or_else(|| value.to_string(), Json::to_string);
            Ok((name.clone(), RawValue::from_string(text)?))
        };
        let members: serde_json::Result<IndexMap<_, _>> = tree.as_object().into_iter().flatten().map(member).collect();
        members.and_then(|members| Json::of(&members)).map_err(|error| error.to_string())
    }
}

impl Word {
    fn to_value(&self) -> Result<Value, String> {
        match self {
            Self::Text(text) => Ok(text.as_str().into()),
            Self::Json(json) => json.to_value().map_err(|error| error.to_string()),
        }
    }
}

fn takes(property: &Value, kind: &str) -> bool {
    let mut branches = items(&property["anyOf"]).iter().chain(items(&property["oneOf"]));
    property["type"] == kind
        || items(&property["type"]).iter().any(|each| each == kind)
        || branches.any(|branch| takes(branch, kind))
}

fn is_huge(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) && text.parse::<i64>().is_err()
}
