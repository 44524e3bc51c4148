//! Repair of what models really send: JSON inside a string, `890.0` for an integer, null for "not given".
//!
//! A repair is worked out as an [`Edit`], so that the branches of a union can be compared without copying the value.

use std::rc::Rc;

use serde_json::Value;

use crate::util::json;

/// Whole numbers below this are exact as floats.
const EXACT_BELOW: f64 = 9_007_199_254_740_992.0;

/// A change to a value.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Edit {
    /// Writes a whole float as an integer.
    Integer(i64),
    /// Takes a member out of its object.
    Remove,
    /// Puts another value in its place, and edits that.
    Replace(Rc<Value>, Option<Rc<Edit>>),
    /// Edits items or members, which are listed by their position, in order.
    Inside(Rc<[(usize, Edit)]>),
}

impl Edit {
    /// Both edits. Where they conflict, the first wins.
    pub(super) fn merge(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        Some(match (first, second) {
            (Some(Self::Inside(first)), Some(Self::Inside(second))) if !Rc::ptr_eq(&first, &second) => {
                Self::inside(first.iter().chain(second.iter()).cloned().collect())?
            }
            (Some(Self::Replace(value, first)), Some(Self::Replace(_, second))) => {
                let inner = Self::merge(first.map(Rc::unwrap_or_clone), second.map(Rc::unwrap_or_clone));
                Self::Replace(value, inner.map(Rc::new))
            }
            (first, second) => first.or(second)?,
        })
    }

    /// The edit of an array or an object, from those of its items or members.
    pub(super) fn inside(mut edits: Vec<(usize, Self)>) -> Option<Self> {
        edits.sort_by_key(|(position, _)| *position);
        edits.dedup_by(|(position, edit), (earlier_position, earlier)| {
            let is_same = position == earlier_position;
            if is_same && let Some(both) = Self::merge(Some(earlier.clone()), Some(edit.clone())) {
                *earlier = both;
            }
            is_same
        });
        (!edits.is_empty()).then(|| Self::Inside(edits.into()))
    }

    /// An argument with a rounded number reaches the handler as the text that was sent, so it must stay as it is.
    pub(super) fn sparing_rounded_numbers(self, value: &Value) -> Option<Self> {
        if !json::has_rounded_number(value) {
            return Some(self);
        }
        let (Self::Inside(edits), Some(members)) = (self, value.as_object()) else { return None };
        let is_rounded: Vec<_> = members.values().map(json::has_rounded_number).collect();
        Self::inside(edits.iter().filter(|(position, _)| !is_rounded[*position]).cloned().collect())
    }

    pub(super) fn apply(&self, value: &mut Value) {
        match (self, value) {
            (Self::Integer(whole), value) => *value = (*whole).into(),
            (Self::Replace(reading, inner), value) => {
                *value = Value::clone(reading);
                inner.iter().for_each(|inner| inner.apply(value));
            }
            (Self::Inside(edits), Value::Array(items)) => {
                edits.iter().for_each(|(position, edit)| edit.apply(&mut items[*position]));
            }
            (Self::Inside(edits), Value::Object(members)) => {
                let (mut edits, mut positions) = (edits.iter().peekable(), 0..);
                members.retain(|_, member| {
                    let position = positions.next();
                    let Some((_, edit)) = edits.next_if(|(at, _)| Some(*at) == position) else { return true };
                    edit.apply(member);
                    *edit != Self::Remove
                });
            }
            (Self::Remove | Self::Inside(_), _) => {}
        }
    }
}

/// A member that is such a float counts only if `matters` says so of its name.
pub(super) fn has_whole_float(value: &Value, matters: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_whole_float(item, matters)),
        Value::Object(members) => members
            .iter()
            .any(|(name, member)| has_whole_float(member, matters) && (!member.is_number() || matters(name))),
        scalar => whole_float(scalar).is_some(),
    }
}

pub(super) fn whole_float(value: &Value) -> Option<i64> {
    value.as_f64().filter(|n| value.is_f64() && n.fract() == 0.0 && n.abs() < EXACT_BELOW).map(|n| n as i64)
}

/// What a string says when it is read as JSON, if that is something other than a string.
pub(super) fn read_as_json(text: &str) -> Option<Value> {
    let text = text.trim();
    if let Some(word) = ["true", "false"].into_iter().find(|word| text.eq_ignore_ascii_case(word)) {
        return Some(Value::Bool(word == "true"));
    }
    serde_json::from_str(text).ok().filter(|value: &Value| !value.is_string() && !json::has_rounded_number(value))
}
