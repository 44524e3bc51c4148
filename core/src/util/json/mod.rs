//! JSON kept as text, so that big numbers survive and nothing is parsed before it is needed.

mod members;
mod scalars;
mod scanner;
mod tokens;
mod writer;

use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::members::{Members, as_string, items};
pub(crate) use self::scalars::{Notation, may_have_lone_surrogate};
pub(crate) use self::scanner::{Extent, RESERVED_PREFIX, Scanner};
pub(crate) use self::tokens::Tokens;
pub(crate) use self::writer::{ObjectWriter, escape_line_breaks};

/// The deepest nesting that any setting admits. Values are walked recursively, so this guards the stack.
pub(crate) const DEEPEST: usize = 512;

/// One valid JSON value, on one line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    /// Checks JSON text and takes out the white space between its tokens.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let mut scanner = Scanner::new(text);
        let raw = scanner.value().filter(|_| scanner.is_at_end()).ok_or_else(|| fault_in(text))?;
        if scanner.extent.depth > DEEPEST {
            return Err(serde::de::Error::custom(format!("JSON is nested more than {DEEPEST} deep")));
        }
        Ok(if scanner.extent.has_space { Self::compact(raw) } else { Self(raw.into()) })
    }

    /// Serialises a value.
    pub fn of(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Self> {
        serde_json::to_string(value).map(Self)
    }

    /// Takes what a serialiser has written without white space. It is parsed only if it may hold `NaN` or `Infinity`,
    /// which some write although JSON has neither.
    pub fn from_serializer(text: &str) -> serde_json::Result<Self> {
        let has = |word: &str| memchr::memmem::find(text.as_bytes(), word.as_bytes()).is_some();
        if has("NaN") || has("Infinity") { Self::parse(text) } else { Ok(Self(text.into())) }
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// Parses the text. This fails only for a number beyond `f64` or half of a surrogate pair.
    pub fn to_value(&self) -> serde_json::Result<Value> {
        from_str(&self.0)
    }

    pub(crate) fn object(fill: impl FnOnce(&mut ObjectWriter<'_>)) -> Self {
        let mut bytes = Vec::new();
        ObjectWriter::write(&mut bytes, fill);
        Self(String::from_utf8(bytes).expect("only text was written"))
    }

    pub(crate) fn into_raw(self) -> Box<RawValue> {
        RawValue::from_string(self.0).expect("this is valid JSON")
    }

    /// `{"name": self}`.
    pub(crate) fn wrapped(&self, name: &'static str) -> Self {
        Self(["{\"", name, "\":", &self.0, "}"].concat())
    }

    /// For text that is known to be valid, and to have no white space between its tokens.
    pub(crate) fn verbatim(text: &str) -> Self {
        Self(text.into())
    }

    pub(crate) fn compact(valid: &str) -> Self {
        let (bytes, mut text) = (valid.as_bytes(), String::with_capacity(valid.len()));
        let (mut start, mut at) = (0, 0);
        while let Some(byte) = bytes.get(at) {
            if byte.is_ascii_whitespace() {
                text.push_str(&valid[start..at]);
                start = at + 1;
            }
            at = if *byte == b'"' { scalars::string_end::<true>(bytes, at).unwrap_or(bytes.len()) } else { at + 1 };
        }
        text.push_str(&valid[start..]);
        Self(text)
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        Self(value.to_string())
    }
}

impl From<Json> for String {
    fn from(json: Json) -> Self {
        json.0
    }
}

impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Parses text whose depth has been checked, without serde_json's own fixed limit.
pub(crate) fn from_str<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    let value = T::deserialize(&mut reader)?;
    reader.end()?;
    Ok(value)
}

/// Why a text that the scanner has refused is not JSON.
pub(crate) fn fault_in(text: &str) -> serde_json::Error {
    let fault = serde_json::from_str::<IgnoredAny>(text).err();
    fault.unwrap_or_else(|| serde::de::Error::custom("a name has half of a surrogate pair"))
}

/// About the bytes of memory that a value takes.
pub(crate) fn weight(value: &Value) -> usize {
    // Lists and maps keep spare room.
    2 * size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(members) => members.iter().map(|(name, member)| name.len() + weight(member)).sum(),
            _ => 0,
        }
}

/// Whether a number may have been rounded when it was parsed: it is beyond 64-bit integers.
pub(crate) fn has_rounded_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|n| n.abs() >= 2f64.powi(63)),
        Value::Array(items) => items.iter().any(has_rounded_number),
        Value::Object(members) => members.values().any(has_rounded_number),
        _ => false,
    }
}

#[cfg(test)]
mod tests;
