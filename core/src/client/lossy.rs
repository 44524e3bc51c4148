//! Reads JSON from servers written in JavaScript, where cutting text short can leave half a character.

use regex::{Captures, Regex};
use serde_json::Value;

use crate::util::json::{self, Json};

/// An escaped backslash, a whole surrogate pair, or as group 1 half of one.
const ESCAPES: &str = r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})";

impl Json {
    /// Like [`to_value`](Self::to_value), with U+FFFD for half a surrogate pair.
    pub fn to_value_lossy(&self) -> serde_json::Result<Value> {
        self.to_value().or_else(|_| {
            let mended = |found: &Captures<'_>| if found.get(1).is_some() { r"\ufffd" } else { &found[0] }.to_owned();
            json::from_str(&Regex::new(ESCAPES).expect("the pattern is fixed").replace_all(self.as_str(), mended))
        })
    }
}
