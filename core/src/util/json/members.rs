//! The members of an object and the items of an array, each still text.

use std::borrow::Cow;

use super::{Json, Scanner};

/// The string that valid JSON stands for, if it is one.
pub(crate) fn as_string(raw: &str) -> Option<Cow<'_, str>> {
    let inside = raw.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inside.as_bytes()).is_some() {
        serde_json::from_str::<String>(raw).ok().map(Cow::Owned)
    } else {
        Some(inside.into())
    }
}

/// The items of a text that is an array.
pub(crate) fn items(raw: &str) -> Option<Vec<&str>> {
    let (mut scanner, mut items) = (Scanner::new(raw), Vec::new());
    scanner.items(|item| {
        items.push(item);
        Some(())
    })?;
    scanner.is_at_end().then_some(items)
}

/// A text is no object, or one of its names has half of a surrogate pair.
#[derive(Debug)]
pub(crate) struct NoObject;

/// The members of an object, each value still raw JSON borrowed from the message.
#[derive(Debug, Default)]
pub(crate) struct Members<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Members<'a> {
    pub(crate) fn parse(raw: &'a str) -> Result<Self, NoObject> {
        let mut scanner = Scanner::new(raw);
        let read = (scanner.peek() == Some(b'{')).then(|| Self::read(&mut scanner)).flatten();
        read.filter(|_| scanner.is_at_end()).unwrap_or(Err(NoObject))
    }

    /// Passes over an object. `None` if it is not JSON.
    pub(crate) fn read(scanner: &mut Scanner<'a>) -> Option<Result<Self, NoObject>> {
        let (mut members, mut has_bad_name) = (Self(Vec::with_capacity(4)), false);
        scanner.members(|scanner, name| {
            let raw = scanner.value()?;
            as_string(name).map_or_else(|| has_bad_name = true, |name| members.push(name, raw));
            Some(())
        })?;
        Some(if has_bad_name { Err(NoObject) } else { Ok(members) })
    }

    pub(crate) fn push(&mut self, name: Cow<'a, str>, raw: &'a str) {
        self.0.push((name, raw));
    }

    /// The last member of that name, as in every common JSON parser.
    pub(crate) fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rev().find(|(key, _)| key == name).map(|(_, raw)| *raw)
    }

    /// Like `get`, but null counts as absent.
    pub(crate) fn given(&self, name: &str) -> Option<&'a str> {
        self.get(name).filter(|raw| *raw != "null")
    }

    pub(crate) fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        as_string(self.get(name)?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(key, raw)| (key.as_ref(), *raw))
    }

    /// The object, with other JSON for the member of that name.
    pub(crate) fn replacing(&self, name: &str, json: &str) -> Json {
        Json::object(|object| self.iter().for_each(|(key, raw)| object.raw(key, if key == name { json } else { raw })))
    }
}
