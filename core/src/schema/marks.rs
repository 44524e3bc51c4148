//! Keywords by which a generated schema says what JSON Schema cannot say about its types. They are never listed.

pub(super) const PREFIX: &str = "x-ferrule-";
/// At the root: the handler reads the arguments itself, and asks for repair only if its types refuse them.
pub(super) const TYPED: &str = "x-ferrule-typed";
/// The value is not repaired.
pub(super) const STRICT: &str = "x-ferrule-strict";
/// The author's code sees the value before its type does, so it may be right although it does not fit.
pub(super) const HOOKED: &str = "x-ferrule-hooked";
/// A property's other names. One that is an array is a path, of which only the first step is known to be a name.
pub(super) const ALIASES: &str = "x-ferrule-aliases";
