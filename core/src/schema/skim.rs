//! Passes a value that is plainly valid, in one walk over its text. Building its tree takes several times as long.
//!
//! It follows only the keywords that give a value its shape, and leaves those of a scalar to the validator. It never
//! refuses: whatever it cannot pass is judged as a tree.

use std::collections::HashSet;

use serde_json::Value;
use smallvec::SmallVec;

use super::graph::{Graph, Part, PartId, Union};
use super::repair;
use crate::util::json::{self, Notation, Tokens};

/// How many parts may be entered at once. A host's thread can have a small stack.
const DEEPEST: usize = 200;
/// Branches of a union read the same text again, but all in all only this many times.
const MOST_READINGS: usize = 16;
/// Any number with fewer digits, and no exponent, is in range.
const FEW_DIGITS: usize = 19;

const NULL: u8 = 1;
const BOOLEAN: u8 = 2;
const INTEGER: u8 = 4;
const FRACTION: u8 = 8;
const STRING: u8 = 16;
const ARRAY: u8 = 32;
const OBJECT: u8 = 64;

/// What is looked up about a part for each value.
#[derive(Default)]
pub(super) struct Outline {
    /// The kinds of value that the part's own keywords can be followed for.
    kinds: u8,
    /// Whether its own keywords take any value.
    is_empty: bool,
    /// Whether it has keywords besides `type` for the validator.
    has_tests: bool,
    /// For each of its properties.
    is_required: Vec<bool>,
    required: usize,
    items: (u64, u64),
}

impl Outline {
    pub(super) fn of(graph: &Graph, part: &Part) -> Self {
        let has_other_logic = part.not.is_some() || part.condition.is_some();
        if part.is_false || has_other_logic || !part.unions.iter().all(|union| takes_any_branch(graph, union)) {
            return Self::default();
        }
        let kind = |name: &String| match name.as_str() {
            "null" => NULL,
            "boolean" => BOOLEAN,
            "integer" => INTEGER,
            "number" => INTEGER | FRACTION,
            "string" => STRING,
            "array" => ARRAY,
            _ => OBJECT,
        };
        let bounds = &part.bounds.source;
        let required: HashSet<_> = bounds.get("required").and_then(Value::as_array).into_iter().flatten().collect();
        let is_required: Vec<_> = part.properties.keys().map(|name| required.contains(&Value::from(&**name))).collect();
        let can_follow_containers = part.choices().is_none()
            && bounds.keys().all(|keyword| matches!(keyword.as_str(), "required" | "minItems" | "maxItems"))
            && is_required.iter().filter(|it| **it).count() == required.len()
            && !part.properties.keys().any(|name| name.contains('\\'))
            && part.pattern_properties.is_empty()
            && part.dependents.is_empty()
            && part.property_names.or(part.unevaluated_properties).or(part.unevaluated_items).is_none()
            && part.contains.is_none();
        let kinds = part.types.iter().map(kind).reduce(|all, kind| all | kind).unwrap_or(u8::MAX);
        let kinds = if can_follow_containers { kinds } else { kinds & !(ARRAY | OBJECT) };
        let has_tests = part.choices().is_some() || !bounds.is_empty() || !part.format.source.is_empty();
        let has_children = !part.properties.is_empty() || part.additional_properties.or(part.for_item(0)).is_some();
        let count = |keyword| bounds.get(keyword).and_then(Value::as_f64).map(|count| count as u64);
        Self {
            kinds,
            is_empty: kinds == u8::MAX && !has_tests && !has_children,
            has_tests,
            is_required,
            required: required.len(),
            items: (count("minItems").unwrap_or(0), count("maxItems").unwrap_or(u64::MAX)),
        }
    }
}

/// Whether one branch that fits is enough. For a `oneOf` it is, if no two branches can have the same tag.
fn takes_any_branch(graph: &Graph, union: &Union) -> bool {
    let Some(tag) = union.tag.as_ref().filter(|_| union.is_exclusive) else { return !union.is_exclusive };
    let mut seen = HashSet::new();
    let has_own_tags = |(branch, part): (&PartId, &Option<PartId>)| {
        let is_tagged = graph[*branch].types == ["object"] && graph[*branch].requires(&tag.name);
        let choices = part.and_then(|part| graph[part].choices()).filter(|_| is_tagged);
        choices.is_some_and(|all| all.iter().all(|it| it.as_str().is_some_and(|it| seen.insert(it))))
    };
    union.branches.iter().zip(&tag.parts).all(has_own_tags)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// They must need no repair either.
    Arguments,
    Result {
        checks_formats: bool,
    },
}

/// The place after the value, if it is sure to be valid. A repeated name is, only if each of its values is.
pub(super) fn passes<'a>(graph: &Graph, outlines: &[Outline], text: &'a str, purpose: Purpose) -> Option<Tokens<'a>> {
    let mut skim = Skim {
        graph,
        outlines,
        purpose,
        may_have_lone_surrogate: json::may_have_lone_surrogate(text),
        tokens: Tokens::new(text),
        bytes_left: MOST_READINGS * text.len(),
        name: None,
        seen: SmallVec::new(),
        depth: 0,
        unions: 0,
    };
    let first = skim.tokens.next()?;
    skim.value(Some(Graph::ROOT), first).map(|()| skim.tokens)
}

struct Skim<'a, 'text> {
    graph: &'a Graph,
    outlines: &'a [Outline],
    purpose: Purpose,
    may_have_lone_surrogate: bool,
    tokens: Tokens<'text>,
    /// How many more may be read again.
    bytes_left: usize,
    /// That of the current value, if it is a member.
    name: Option<&'text str>,
    /// Which properties have come, for each object that is open.
    seen: SmallVec<[bool; 64]>,
    depth: usize,
    /// How many unions are around the current value.
    unions: usize,
}

impl<'text> Skim<'_, 'text> {
    /// Passes over the value that starts with the token `first`. Without a part, any value will do.
    #[inline(always)]
    fn value(&mut self, id: Option<PartId>, first: &'text str) -> Option<()> {
        match id.filter(|id| !self.graph[*id].all_of.is_empty() || !self.graph[*id].unions.is_empty()) {
            Some(id) => self.deeper(|skim| skim.combined(id, first)),
            None => self.own_keywords(id, first),
        }
    }

    fn deeper(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.depth += 1;
        let passed = (self.depth <= DEEPEST).then(|| read(self));
        self.depth -= 1;
        passed?
    }

    fn combined(&mut self, id: PartId, first: &'text str) -> Option<()> {
        let (part, start) = (&self.graph[id], (self.tokens, self.name, self.seen.len()));
        let again = |skim: &mut Self, other: &PartId| {
            let read = first.len() + skim.tokens.position() - start.0.position();
            (skim.tokens, skim.name) = (start.0, start.1);
            skim.seen.truncate(start.2);
            // Once it is spent, it must stay so for the next branch too.
            skim.bytes_left = skim.bytes_left.saturating_sub(read);
            (skim.bytes_left > 0).then_some(())?;
            skim.value(Some(*other), first)
        };
        if !self.outlines[id].is_empty {
            self.own_keywords(Some(id), first)?;
        }
        part.all_of.iter().try_for_each(|other| again(self, other))?;
        self.unions += 1;
        let fits = part.unions.iter().all(|union| union.branches.iter().any(|branch| again(self, branch).is_some()));
        self.unions -= 1;
        fits.then_some(())
    }

    #[inline(always)]
    fn own_keywords(&mut self, id: Option<PartId>, first: &'text str) -> Option<()> {
        let (kinds, has_tests) =
            id.map_or((u8::MAX, false), |id| (self.outlines[id].kinds, self.outlines[id].has_tests));
        let (kind, is_plain) = match first.as_bytes() {
            b"{" if kinds & OBJECT != 0 => return self.deeper(|skim| skim.members(id)),
            b"[" if kinds & ARRAY != 0 => return self.deeper(|skim| skim.items(id)),
            b"{" | b"[" => return None,
            [b'"', ..] => (STRING, !self.may_have_lone_surrogate),
            [b'n', ..] => (NULL, true),
            [b't' | b'f', ..] => (BOOLEAN, true),
            b"-0" => (FRACTION, false),
            digits => match self.tokens.notation {
                Notation::Integer => (INTEGER, digits.len() < FEW_DIGITS),
                Notation::Fraction => (FRACTION, digits.len() < 2 * FEW_DIGITS && !self.may_become_integer()),
                Notation::Exponent => (FRACTION, false),
            },
        };
        (kinds & kind != 0 && ((is_plain && !has_tests) || self.scalar(id, first))).then_some(())
    }

    /// Whether another branch might have `7.0` repaired here.
    fn may_become_integer(&self) -> bool {
        let is_wanted = |name| json::as_string(name).is_none_or(|name| self.graph.may_want_integer(&name));
        self.unions > 0
            && self.purpose == Purpose::Arguments
            && self.graph.has_integers
            && self.name.is_none_or(is_wanted)
    }

    fn scalar(&self, id: Option<PartId>, token: &str) -> bool {
        let Ok(value) = serde_json::from_str::<Value>(token) else { return false };
        let has_format =
            |part: &Part| self.purpose != (Purpose::Result { checks_formats: true }) || part.format.take(&value);
        let fits = |part: &Part| part.kind.take(&value) && part.bounds.take(&value) && has_format(part);
        id.is_none_or(|id| fits(&self.graph[id]))
            && !(repair::whole_float(&value).is_some() && self.may_become_integer())
    }

    fn items(&mut self, id: Option<PartId>) -> Option<()> {
        let (least, most) = id.map_or((0, u64::MAX), |id| self.outlines[id].items);
        for position in 0.. {
            let first = self.tokens.next()?;
            if first == "]" {
                return (least..=most).contains(&(position as u64)).then_some(());
            }
            self.name = None;
            self.value(id.and_then(|id| self.graph[id].for_item(position)), first)?;
        }
        None
    }

    fn members(&mut self, id: Option<PartId>) -> Option<()> {
        let (part, base) = (id.map(|id| (&self.graph[id], &self.outlines[id])), self.seen.len());
        let listed = part.filter(|(part, _)| !part.properties.is_empty());
        self.seen.resize(base + listed.map_or(0, |(part, _)| part.properties.len()), false);
        let (mut expected, mut missing) = (0, listed.map_or(0, |(_, outline)| outline.required));
        loop {
            let name = self.tokens.next()?;
            if name == "}" {
                self.seen.truncate(base);
                return (missing == 0).then_some(());
            }
            let mut inner = part.and_then(|(part, _)| part.additional_properties);
            if let Some((part, outline)) = listed {
                // Members mostly come in the order in which they are listed.
                let next =
                    part.properties.get_index(expected).filter(|(it, _)| name.get(1..name.len() - 1) == Some(it));
                let index = if next.is_some() {
                    Some(expected)
                } else {
                    part.properties.get_index_of(&*json::as_string(name)?)
                };
                if let Some(index) = index {
                    // A handler's own parser may refuse a field that comes twice.
                    (!std::mem::replace(&mut self.seen[base + index], true)).then_some(())?;
                    missing -= usize::from(outline.is_required[index]);
                    (expected, inner) = (index + 1, Some(part.properties[index]));
                }
            } else if self.may_have_lone_surrogate {
                json::as_string(name)?;
            }
            self.name = Some(name);
            let first = self.tokens.next()?;
            self.value(inner, first)?;
        }
    }
}
