//! Decides which branch of a union a value means.

use indexmap::IndexSet;
use serde_json::Value;

use super::examine::{Examiner, Mode};
use super::finding::{Finding, Fit, MOST_PROBLEMS, Problem};
use super::graph::{PartId, Union};

pub(super) fn examine(examiner: &mut Examiner<'_>, union: &Union, value: &Value, mode: Mode) -> Finding {
    let mut branches = tagged_branches(examiner, union, value, mode);
    let is_tag_unknown = union.tag.as_ref().is_some_and(|tag| {
        value.get(&tag.name).is_some()
            && tag.parts.iter().zip(&union.branches).all(|(part, id)| part.is_none() || !branches.contains(id))
    });
    if mode == Mode::Valid {
        branches.retain(|id| examiner.graph[*id].has_type_for(value));
    }
    let mode = if mode == Mode::Valid && branches.len() > 1 { Mode::Check } else { mode };
    // Where some branch takes strings, a string is meant as one: another reading would dodge that branch's bounds.
    let mut takes_strings =
        || branches.iter().any(|id| examiner.examine(*id, value, Mode::Check).fit != Fit::WrongKind);
    let mode = if mode == Mode::Repair && value.is_string() && takes_strings() { Mode::Check } else { mode };
    let mut findings: Vec<_> = branches.iter().map(|id| examiner.examine(*id, value, mode)).collect();
    if findings.iter().any(Finding::is_valid_as_sent) {
        findings.retain(Finding::is_valid_as_sent);
        if union.is_exclusive && findings.len() > 1 {
            return Finding::of(Fit::WrongShape, Problem::SeveralForms);
        }
        return agreed(findings).unwrap_or_default();
    }
    if findings.iter().any(Finding::is_valid) {
        findings.retain(Finding::is_valid);
        return agreed(findings).unwrap_or_else(|| Finding::of(Fit::WrongShape, Problem::SeveralForms));
    }
    findings.extend(unknown_tag(union, value).filter(|_| is_tag_unknown));
    closest(findings)
}

/// The branches that the value's tag, if it has one, does not rule out.
fn tagged_branches(examiner: &mut Examiner<'_>, union: &Union, value: &Value, mode: Mode) -> Vec<PartId> {
    let sent = union.tag.as_ref().and_then(|tag| Some((tag, value.get(&tag.name)?)));
    // Repair may take out a tag that says nothing.
    let Some((tag, sent)) = sent.filter(|(_, sent)| !(mode == Mode::Repair && (sent.is_null() || *sent == "null")))
    else {
        return union.branches.clone();
    };
    let mode = if mode == Mode::Valid { Mode::Check } else { mode };
    let mut takes = |id: PartId| match examiner.graph[id].choices() {
        Some(choices) if choices.iter().all(Value::is_string) => choices.contains(sent),
        _ => examiner.examine(id, sent, mode).is_valid(),
    };
    union.branches.iter().zip(&tag.parts).filter(|(_, part)| part.is_none_or(&mut takes)).map(|(id, _)| *id).collect()
}

fn unknown_tag(union: &Union, value: &Value) -> Option<Finding> {
    let tag = union.tag.as_ref()?;
    let position = value.as_object()?.keys().position(|name| *name == tag.name)?;
    let expected = Problem::Kinds(tag.parts.iter().flatten().copied().collect());
    Some(Finding::of(Fit::WrongTag, Problem::inside(position, expected)))
}

/// A reading is taken only if every branch that can read the value agrees on it.
fn agreed(mut findings: Vec<Finding>) -> Option<Finding> {
    findings.pop().filter(|last| findings.iter().all(|other| other.edit == last.edit))
}

/// What is wrong with a value that fits no branch: the problems of the branch that it comes closest to.
fn closest(mut findings: Vec<Finding>) -> Finding {
    let fit = findings.iter().map(|finding| finding.fit).min().unwrap_or(Fit::WrongKind);
    findings.retain(|finding| finding.fit == fit);
    if fit == Fit::WrongKind {
        let mut kinds = IndexSet::new();
        for problem in findings.iter().flat_map(|finding| &finding.problems) {
            match problem {
                Problem::Kind(id) => kinds.extend([*id]),
                Problem::Kinds(ids) => kinds.extend(ids.iter().copied()),
                _ => {}
            }
        }
        return Finding::of(
            fit,
            if kinds.is_empty() { Problem::Forbidden } else { Problem::Kinds(kinds.into_iter().collect()) },
        );
    }
    let depth = |finding: &Finding| finding.problems.iter().map(Problem::depth).max().unwrap_or(0);
    let deepest = findings.iter().map(depth).max().unwrap_or(0);
    findings.retain(|finding| depth(finding) == deepest);
    // Only problems near the surface are listed side by side, or the list would double with each level.
    if findings.len() == 1 || deepest > 1 {
        return findings.into_iter().min_by_key(|finding| finding.problems.len()).unwrap_or_default();
    }
    let mut forms = Vec::new();
    for first in findings.iter().filter_map(|finding| finding.problems.first()) {
        let problems = if let Problem::NoForm(inner) = first { inner } else { std::slice::from_ref(first) };
        forms.extend(problems.iter().take(MOST_PROBLEMS - forms.len()).cloned());
    }
    let needs_edit = findings.iter().all(|finding| finding.needs_edit);
    let edit = agreed(findings).and_then(|finding| finding.edit);
    Finding { needs_edit: needs_edit && edit.is_some(), edit, ..Finding::of(fit, Problem::NoForm(forms.into())) }
}
