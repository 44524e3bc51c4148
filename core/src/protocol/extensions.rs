//! Extensions: what both sides declare under `capabilities.extensions`.

use super::{Object, TASKS_EXTENSION};

pub(crate) const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
pub(crate) const SKILLS_EXTENSION: &str = "io.modelcontextprotocol/skills";

/// Checks the extensions that a program declares: settings by identifier.
pub(crate) fn check(declared: &Object) -> Result<(), String> {
    for (id, settings) in declared {
        if !is_identifier(id) {
            return Err(format!("an extension is named like \"com.example/thing\", not {id:?}"));
        }
        if !settings.is_object() {
            return Err(format!("the settings of extension {id:?} must be an object, which may be empty"));
        }
        if id == TASKS_EXTENSION {
            return Err(format!("extension {id:?} is built in: see a tool's task setting, or a client's tasks"));
        }
    }
    Ok(())
}

/// An identifier is a key of `_meta` that has a prefix.
fn is_identifier(id: &str) -> bool {
    let is_word = |word: &str, inner: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        word.starts_with(is_plain) && word.ends_with(is_plain) && word.chars().all(|c| is_plain(c) || inner.contains(c))
    };
    let is_label = |label: &str| label.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(label, "-");
    id.split_once('/').is_some_and(|(prefix, name)| prefix.split('.').all(is_label) && is_word(name, "-_."))
}
