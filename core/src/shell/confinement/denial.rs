//! Tells from a command's messages what the sandbox refused it, and which flag would allow that.

use std::path::{Component, Path, PathBuf};

use once_cell::sync::Lazy;
use regex::Regex;

use super::{Setup, git, holds_home, is_under};
use crate::os::Guard;
use crate::shell::options::expand;
use crate::shell::pattern;

const MOST_LINES: usize = 40;
const MOST_NOTES: usize = 3;
const LONGEST_LINE: usize = 2000;

/// The C library's words, with or without their capital, and the codes that Node.js prints.
static CANNOT_OPEN: Lazy<Regex> = Lazy::new(|| {
    pattern(
        "o such file or directory|ermission denied|ead-only file system|resource busy|ENOENT|EACCES|EROFS|an't open",
    )
});
static CANNOT_WRITE: Lazy<Regex> = Lazy::new(|| {
    pattern(
        "ead-only file system|EROFS|resource busy|cannot (create|touch|remove|move)|could not (write|lock|open .* for writing)",
    )
});
/// What takes the right to write the folder, and not just the file.
static CANNOT_REPLACE: Lazy<Regex> =
    Lazy::new(|| pattern("cannot (remove|move)|failed to (remove|delete)|could not lock"));
static CANNOT_CONNECT: Lazy<Regex> = Lazy::new(|| {
    pattern(
        "etwork is unreachable|ould not resolve|ouldn't resolve|failure in name resolution|Name or service not known|\
         ENETUNREACH|EAI_AGAIN|ENOTFOUND|onnection refused|ECONNREFUSED|ouldn't connect|ailed to connect|\
         socket: Operation not permitted",
    )
});

impl Setup {
    pub(super) fn explain(&self, streams: &[&str], directory: &Path) -> Vec<String> {
        let mut notes = Vec::new();
        for text in streams.iter().filter(|text| !text.is_empty()) {
            for line in lines_with(&CANNOT_OPEN, text) {
                notes.extend(paths_in(line, directory).find_map(|path| self.explain_path(&path, line)));
            }
            if !self.policy.network && self.failed_to_connect(text) {
                notes.push(
                    "The sandbox has no network, and no way to servers outside it. The server's --network flag would \
                     allow that."
                        .into(),
                );
            }
            if text.contains("not a git repository")
                && let Some(root) = top_level(directory)
                && !is_under(root, &self.readable)
                && !is_under(root, &self.writable)
            {
                notes.push(outside(root, self.home.as_deref()));
            }
        }
        let mut seen = std::collections::HashSet::new();
        notes.into_iter().filter(|note| seen.insert(note.clone())).take(MOST_NOTES).collect()
    }

    fn failed_to_connect(&self, text: &str) -> bool {
        CANNOT_CONNECT.is_match(text) || (!self.sandbox.has_namespaces() && text.contains("[Errno 1] Operation not"))
    }

    fn explain_guard(&self, path: &Path) -> Option<String> {
        let is_records = |it: &Path| it.ends_with("worktrees") && it.parent().is_some_and(git::is_git_directory);
        let is_seen = |record: &Path| {
            git::is_of_worktree_in(record, &self.readable) || git::is_of_worktree_in(record, &self.writable)
        };
        if let Some(records) = path.ancestors().find(|it| is_records(it))
            && (is_under(records, &self.writable) || !path.ancestors().any(is_seen))
        {
            return Some(format!(
                "The sandbox keeps {records:?} as it is, or git would take the worktrees that it cannot see for \
                 deleted. Worktrees are added and removed outside the sandbox, before the server starts."
            ));
        }
        let is_guarded = |(guarded, guard): &&(PathBuf, Guard)| match guard {
            Guard::InPlace => path == guarded,
            _ => path.starts_with(guarded),
        };
        let (guarded, guard) = self.policy.guards.iter().filter(is_guarded).find(|(guarded, _)| guarded.exists())?;
        Some(if *guard == Guard::InPlace && guarded.is_dir() {
            format!("The sandbox keeps {guarded:?} in its place, since it holds a repository.")
        } else {
            format!(
                "The sandbox keeps {guarded:?} as it is, since git runs what it names. The server's flag --write \
                 {guarded:?} would allow the change."
            )
        })
    }

    /// `line` is the message that names `path`.
    fn explain_path(&self, path: &Path, line: &str) -> Option<String> {
        let writes = CANNOT_WRITE.is_match(line);
        if writes && let Some(note) = self.explain_guard(path) {
            return Some(note);
        }
        // What there is of it outside.
        let mut steps = path.ancestors().skip(usize::from(writes && CANNOT_REPLACE.is_match(line)));
        let (step, found) = steps.find_map(|step| Some((step, step.canonicalize().ok()?)))?;
        let is_missing = step != path;
        let is_private = found == self.sandbox.temporary() || found.parent().is_none();
        if is_under(&found, &self.writable) || is_private || is_under(&found, &["/proc", "/dev"].map(Into::into)) {
            return None;
        }
        let is_readable = self.readable.iter().any(|folder| {
            let covers = |hidden: &PathBuf| found.starts_with(hidden) && !folder.starts_with(hidden);
            found.starts_with(folder) && !self.policy.hidden.iter().any(covers)
        });
        let is_too_wide = holds_home(&found, self.home.as_deref());
        // Without namespaces, a refused write says only "Permission denied".
        if writes || (is_readable && !self.sandbox.has_namespaces()) {
            let remedy = match is_too_wide {
                true => "They can write in $TMPDIR.".into(),
                false => format!("The server's flag --write {found:?} would."),
            };
            Some(format!("The sandbox does not let commands write {path:?}. {remedy}"))
        } else if is_readable || (is_missing && (is_too_wide || path.parent() != Some(step))) {
            None
        } else {
            Some(outside(&found, self.home.as_deref()))
        }
    }
}

fn top_level(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|folder| folder.join(".git").exists())
}

pub(super) fn outside(path: &Path, home: Option<&Path>) -> String {
    if holds_home(path, home) {
        return format!("{path:?} is outside the sandbox.");
    }
    format!("{path:?} is outside the sandbox. The server's flag --read {path:?}, or --write, would allow it.")
}

fn lines_with<'a>(sign: &'a Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter(|line| line.len() <= LONGEST_LINE && sign.is_match(line)).take(MOST_LINES)
}

/// What may be paths in a message: what is quoted or stands between colons, then single words.
fn paths_in<'a>(line: &'a str, directory: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
    // What git quotes before these words is the name of a ref.
    let message = line.split_once("Unable to create ").or_else(|| line.split_once(": ")).map_or(line, |(_, rest)| rest);
    let quoted = message.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2);
    let fields = message.rsplit(": ").skip(1).filter(|field| !field.contains(' ') || field.starts_with(['/', '.']));
    let words = message.rsplit([' ', ':', ',', '(', ')', '\'', '"']).filter(|word| word.contains('/'));
    quoted.chain(fields).chain(words).take(MOST_LINES).map(Path::new).map(move |name| {
        // Git names its own files from the top of the repository, wherever it was started.
        let top = name.starts_with(".git").then(|| top_level(directory)).flatten();
        tidy(&expand(top.unwrap_or(directory), name))
    })
}

/// Without `..`.
fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidied, part| {
        if part == Component::ParentDir {
            tidied.pop();
        } else {
            tidied.push(part);
        }
        tidied
    })
}
