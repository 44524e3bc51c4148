//! OAuth's scopes, as definitions and settings give them.

use serde::Deserializer;

use crate::util::settings::one_or_many;
use crate::util::text::quoted;

/// Reads a list of scopes, or one string with spaces between them, as OAuth writes it.
pub(crate) fn scopes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let texts: Vec<String> = one_or_many(deserializer)?;
    Ok(texts.iter().flat_map(|text| text.split_ascii_whitespace()).map(String::from).collect())
}

/// A scope goes into a challenge between quotes, so RFC 6749 bounds its characters.
pub(crate) fn check_scopes<'a>(scopes: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let is_scope = |text: &str| !text.is_empty() && text.bytes().all(is_quotable);
    match scopes.into_iter().find(|scope| !is_scope(scope)) {
        Some(wrong) => Err(format!("a scope is ASCII without spaces, quotes or backslashes, not {}", quoted(wrong))),
        None => Ok(()),
    }
}

/// Whether a byte of a scope or a URL can stand between quotes in a header.
pub(crate) fn is_quotable(byte: u8) -> bool {
    byte.is_ascii_graphic() && !b"\"\\".contains(&byte)
}
