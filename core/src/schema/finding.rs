//! What examining a value yields: how to repair it, and what is wrong with it even then.

use std::rc::Rc;

use super::graph::PartId;
use super::repair::Edit;

/// How many problems are shown. One more is kept, to know that there are others.
pub(super) const MOST_PROBLEMS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Finding {
    pub(super) edit: Option<Edit>,
    /// Whether the value is invalid without the edit.
    pub(super) needs_edit: bool,
    pub(super) problems: Vec<Problem>,
    pub(super) fit: Fit,
}

/// How close a value comes to a part, the closest first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// Any problems are in its items or members.
    #[default]
    Close,
    /// It breaks a bound, or has the wrong names.
    WrongShape,
    WrongTag,
    /// It breaks `type`, `enum` or `const`.
    WrongKind,
}

/// A problem, without its text: most belong to a branch that is not the one meant, and are never shown.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Problem {
    /// In the item or member at a position. `depth` counts the steps to where it lies.
    Inside {
        position: usize,
        depth: usize,
        problem: Rc<Problem>,
    },
    /// The value is not of the kind that this part names.
    Kind(PartId),
    /// Nor of the kind that any of these names.
    Kinds(Rc<[PartId]>),
    Bounds(PartId),
    /// The part does not allow the members at these positions.
    UnknownNames(PartId, Rc<[usize]>),
    /// The member at this position breaks `propertyNames`.
    Name(usize, Rc<Problem>),
    Contains(PartId),
    Forbidden,
    /// The first problem of each branch that comes as close as the others.
    NoForm(Rc<[Problem]>),
    SeveralForms,
    TooDeep,
}

impl Problem {
    pub(super) fn inside(position: usize, problem: Self) -> Self {
        Self::Inside { position, depth: problem.depth() + 1, problem: Rc::new(problem) }
    }

    pub(super) fn depth(&self) -> usize {
        match self {
            Self::Inside { depth, .. } => *depth,
            Self::NoForm(forms) => forms.iter().map(Self::depth).max().unwrap_or(0),
            _ => 0,
        }
    }
}

impl Finding {
    pub(super) fn of(fit: Fit, problem: Problem) -> Self {
        Self { problems: vec![problem], fit, ..Self::default() }
    }

    /// Whether the value is valid once it is edited.
    pub(super) fn is_valid(&self) -> bool {
        self.problems.is_empty()
    }

    pub(super) fn is_valid_as_sent(&self) -> bool {
        self.is_valid() && !self.needs_edit
    }

    pub(super) fn is_full(&self) -> bool {
        self.problems.len() > MOST_PROBLEMS
    }

    pub(super) fn note(&mut self, fit: Fit, problem: Problem) {
        self.fit = self.fit.max(fit);
        if !self.is_full() && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// Adds what another part finds in the same value.
    pub(super) fn add(&mut self, other: Self) {
        self.edit = Edit::merge(self.edit.take(), other.edit);
        self.needs_edit |= other.needs_edit;
        other.problems.into_iter().for_each(|problem| self.note(other.fit, problem));
    }
}
