//! Arguments that stay text, since many handlers never need their tree.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use once_cell::sync::OnceCell;

use super::Schema;
use super::skim::Purpose;
use crate::util::json::{self, Json, Members, Scanner};

/// So many items show whether a list has the same mistake in each.
const FIRST_ITEMS: usize = 16;

/// Valid arguments that need no repair, as the client wrote them.
#[derive(Debug, Clone)]
pub struct ArgumentsText {
    json: Json,
    places: OnceCell<HashMap<String, Range<usize>>>,
}

impl ArgumentsText {
    /// The whole object.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// One argument as JSON.
    pub fn get(&self, name: &str) -> Option<&str> {
        let text = self.json.as_str();
        let place = |(name, raw): (&str, &str)| {
            let start = raw.as_ptr().addr() - text.as_ptr().addr();
            (name.into(), start..start + raw.len())
        };
        let places = self.places.get_or_init(|| Members::parse(text).unwrap_or_default().iter().map(place).collect());
        places.get(name).map(|place| &text[place.clone()])
    }

    /// How many items or members some JSON has, if it is an array or an object.
    pub fn length_of(json: &str) -> Option<usize> {
        let names = || Some(Members::parse(json).ok()?.iter().map(|(name, _)| name).collect::<HashSet<_>>().len());
        json::items(json).map(|items| items.len()).or_else(names)
    }
}

impl Schema {
    /// `None` unless the arguments are sure to be right as they are.
    pub(super) fn admit_as_text(&self, text: &str) -> Option<ArgumentsText> {
        let has_space = self.skim(text, Purpose::Arguments)?.has_space;
        let json = if has_space { Json::compact(text) } else { Json::verbatim(text.trim_ascii_end()) };
        Some(ArgumentsText { json, places: OnceCell::new() })
    }

    /// The arguments with only the first items of their longest list. What is wrong with them is wrong with the whole,
    /// since the schema says nothing of that list but what each item must be.
    pub(super) fn abridged(&self, text: &str) -> Option<Json> {
        let (graph, members) = (self.graph()?, Members::parse(text).ok()?);
        let (name, _) = members.iter().max_by_key(|(_, raw)| raw.len())?;
        if !graph.judges_items_alone(name) {
            return None;
        }
        let mut first = Vec::new();
        Scanner::new(members.get(name)?).items(|item| (first.len() < FIRST_ITEMS).then(|| first.push(item)));
        (first.len() == FIRST_ITEMS).then(|| members.replacing(name, &format!("[{}]", first.join(","))))
    }
}
