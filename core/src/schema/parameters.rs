//! The rules by which a handler's arguments are repaired and checked.

use serde_json::Value;

use super::{ArgumentsText, Schema, explain, marks, portable};
use crate::config::UnknownArguments;

/// From this length on, arguments with no array or object in them are mostly strings, which are best read only once.
const LONG: usize = 1 << 10;

/// What a handler takes.
#[derive(Debug)]
pub(crate) struct Parameters {
    schema: Schema,
    drops_unknown: bool,
    drops_blank: bool,
    /// Whether the handler's own types judge the arguments, so that the schema matters only once they have refused.
    pub(crate) are_typed: bool,
    pub(crate) unknown: UnknownArguments,
}

impl Parameters {
    /// For a schema that was written by hand.
    pub(crate) fn written(schema: Schema) -> Self {
        Self { schema, drops_unknown: false, drops_blank: false, are_typed: false, unknown: UnknownArguments::Ignore }
    }

    /// For a schema that was generated from types.
    pub(crate) fn generated(source: &Value, unknown: UnknownArguments) -> Result<Self, String> {
        let are_typed = source[marks::TYPED] == true;
        let is_open = source.get("additionalProperties").is_some();
        let drops_unknown = unknown == UnknownArguments::Ignore && !is_open && !are_typed;
        let schema = Schema::compile(portable::checking_schema(source, unknown))?;
        Ok(Self { schema, drops_unknown, drops_blank: false, are_typed, unknown })
    }

    /// For a schema that the library has made of another's, which names every argument.
    #[cfg(feature = "openapi")]
    pub(crate) fn converted(mut source: Value, unknown: UnknownArguments) -> Self {
        source["additionalProperties"] = false.into();
        Self { drops_unknown: unknown == UnknownArguments::Ignore, unknown, ..Self::written(Schema::unchecked(source)) }
    }

    /// For arguments that come from text fields, where a blank is how a person leaves out a number or a choice.
    pub(crate) fn in_text_fields(self) -> Self {
        Self { drops_blank: true, ..self }
    }

    pub(crate) fn problems_as_listed(&self, arguments: &Value) -> Option<String> {
        self.schema.problems_without_hooks(arguments)
    }

    /// Admits arguments without parsing them, if they are right as they are.
    pub(crate) fn admit_as_text(&self, text: &str) -> Option<ArgumentsText> {
        let is_nested = || memchr::memchr2(b'[', b'{', &text.as_bytes()[1..]).is_some();
        let is_worthwhile = !self.drops_unknown && !self.drops_blank && (text.len() < LONG || is_nested());
        is_worthwhile.then(|| self.schema.admit_as_text(text))?
    }

    /// What is wrong with long arguments, if their first items have more problems than are shown.
    pub(crate) fn early_refusal(&self, text: &str) -> Option<String> {
        let mut abridged = (text.len() >= 8 * LONG).then(|| self.schema.abridged(text))??.to_value().ok()?;
        self.admit(&mut abridged).err().filter(|problems| problems.ends_with(explain::AND_MORE))
    }

    /// Repairs arguments as far as that goes, and says what is still wrong.
    pub(crate) fn admit(&self, arguments: &mut Value) -> Result<(), String> {
        let Some(members) = arguments.as_object_mut() else { return Ok(()) };
        if self.drops_unknown {
            let properties = &self.schema.source()["properties"];
            members.retain(|name, _| properties.get(name).is_some());
        }
        if self.drops_blank {
            members.retain(|name, value| value != "" || self.schema.takes_member(name, value));
        }
        self.schema.admit_in_place(arguments)
    }
}
