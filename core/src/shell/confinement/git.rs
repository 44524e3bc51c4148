//! Lets commands use git, but not leave anything that git would run for the user later.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Confinement, entries, is_under};
use crate::os::{self, Guard, Policy, system_program};
use crate::shell::environment::Environment;

/// How far below a writable folder repositories are looked for, and submodules below `modules`.
const DEPTH: usize = 3;
/// Large, and without the user's own repositories.
const PASSED_OVER: [&str; 3] = ["node_modules", "target", "__pycache__"];

/// The user's settings that commands get. The others can hold tokens, or name programs and keys that are out of reach.
const SHARED_SETTINGS: &str =
    r"^(user\.(name|email)|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch|pull\.(ff|rebase)|safe\.directory)$";

/// The git directories that commands can write.
pub(super) struct Repositories(Arc<[PathBuf]>);

impl Repositories {
    /// Guards them in `policy`, except for what the user has exempted.
    pub(super) fn find(confinement: &Confinement, writable: &[PathBuf], policy: &mut Policy) -> Self {
        let Confinement { directory, granted, exempt, .. } = confinement;
        let mut search = Search { policy, granted, folders: Vec::new() };
        for root in writable.iter().filter(|root| root.is_dir()) {
            if is_git_directory(root) {
                search.add(root.clone());
            }
            // Also if there is none yet.
            search.add(root.join(".git"));
            search.below(root, DEPTH);
        }
        // Or a command could move a repository aside, and put a copy with hooks in its place.
        let is_inner = |folder: &&Path| folder.parent().is_some_and(|parent| is_under(parent, writable));
        let above: BTreeSet<_> =
            search.folders.iter().flat_map(|git| git.ancestors().skip(1).filter(is_inner)).collect();
        search.policy.guards.splice(..0, above.into_iter().map(|folder| (folder.into(), Guard::InPlace)));
        if let Some(shared) = shared_by_worktree(directory) {
            if is_under(directory, writable) {
                search.policy.write.push(shared.clone());
                search.add(shared);
            } else {
                search.policy.read.push(shared);
            }
        }
        let Search { policy, mut folders, .. } = search;
        let in_git: Vec<_> = exempt.iter().filter(|path| is_under(path, &folders)).cloned().collect();
        // To lift the guard that keeps worktrees from being lost, the user must name that very folder.
        let records: Vec<_> =
            folders.iter().map(|git| git.join("worktrees")).filter(|it| !exempt.contains(it)).collect();
        policy.guards.retain(|(path, _)| is_under(path, &records) || !is_under(path, &in_git));
        folders.retain(|folder| !is_under(folder, &in_git));
        Self(folders.into())
    }

    pub(super) fn existing(&self) -> Option<&PathBuf> {
        self.0.iter().find(|folder| folder.exists())
    }

    pub(super) fn sweeper(&self) -> Sweeper {
        Sweeper(self.0.clone())
    }
}

/// Removes any `commondir`, which has git take its settings and hooks from another folder. A repository has none of
/// its own, so there is no file to guard. Dropping this sweeps too.
pub(in crate::shell) struct Sweeper(Arc<[PathBuf]>);

impl Sweeper {
    /// Says what it removed.
    pub(in crate::shell) fn sweep(mut self) -> Option<String> {
        let removed = self.remove();
        self.0 = Arc::default();
        removed.map(|file| format!("{file:?} was removed: it would have git run hooks from another folder."))
    }

    fn remove(&self) -> Option<PathBuf> {
        let planted =
            self.0.iter().map(|folder| folder.join("commondir")).filter(|file| file.symlink_metadata().is_ok());
        // Through a link, it could be a worktree's, somewhere else.
        let is_in_place = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
        let removed = planted.filter(|file| file.parent().is_some_and(is_in_place) && fs::remove_file(file).is_ok());
        removed.collect::<Vec<_>>().pop()
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.remove();
    }
}

struct Search<'a> {
    policy: &'a mut Policy,
    granted: &'a [PathBuf],
    folders: Vec<PathBuf>,
}

impl Search<'_> {
    fn below(&mut self, folder: &Path, depth: usize) {
        for inner in subfolders(folder).filter(|inner| !inner.ends_with(".git")) {
            if inner.join(".git").exists() {
                self.add(inner.join(".git"));
            }
            if depth > 1 && !PASSED_OVER.iter().any(|name| inner.ends_with(name)) {
                self.below(&inner, depth - 1);
            }
        }
    }

    fn add(&mut self, git: PathBuf) {
        if self.folders.contains(&git) {
            return;
        }
        let config = read(&git.join("config")).unwrap_or_default();
        let per_worktree = config.to_lowercase().contains("worktreeconfig").then_some("config.worktree");
        let guards = &mut self.policy.guards;
        guards.extend([(git.clone(), Guard::InPlace), (git.join("hooks"), Guard::ReadOnlyFolder)]);
        guards.extend(["config"].into_iter().chain(per_worktree).map(|name| (git.join(name), Guard::ReadOnlyFile)));
        // Git takes a worktree that it cannot see for deleted, and prunes its record, index and all.
        for worktree in subfolders(&git.join("worktrees")).filter(|record| is_of_worktree_in(record, self.granted)) {
            guards.push((worktree.clone(), Guard::InPlace));
            guards.extend(["commondir", "gitdir"].map(|name| (worktree.join(name), Guard::ReadOnly)));
            guards.extend(per_worktree.map(|name| (worktree.join(name), Guard::ReadOnlyFile)));
        }
        guards.push((git.join("worktrees"), Guard::OuterFolder));
        self.folders.push(git.clone());
        self.submodules(&git.join("modules"), DEPTH);
    }

    /// A submodule's name may have slashes in it.
    fn submodules(&mut self, folder: &Path, depth: usize) {
        for inner in subfolders(folder) {
            if inner.join("HEAD").exists() {
                self.add(inner);
            } else if depth > 1 {
                self.submodules(&inner, depth - 1);
            }
        }
    }
}

/// A command may have left a named pipe there.
fn read(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok())?
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

pub(super) fn is_git_directory(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// The real path that the file `name` has after `prefix`.
fn follow(folder: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
    let text = read(&folder.join(name))?;
    folder.join(text.strip_prefix(prefix)?.trim_end()).canonicalize().ok()
}

/// `record` is a folder in a git directory's `worktrees`.
pub(super) fn is_of_worktree_in(record: &Path, folders: &[PathBuf]) -> bool {
    follow(record, "gitdir", "").is_some_and(|link| is_under(&link, folders))
}

/// The git directory of which `directory` is a linked worktree. It must say so too, which no command can make it do.
fn shared_by_worktree(directory: &Path) -> Option<PathBuf> {
    let own = follow(directory, ".git", "gitdir: ")?;
    let shared = follow(&own, "commondir", "")?;
    let is_mutual = follow(&own, "gitdir", "")? == directory.join(".git") && own.parent()? == shared.join("worktrees");
    is_mutual.then_some(shared)
}

/// A file to stand in for the user's global settings, unless commands can read those.
pub(super) fn settings(
    environment: &Environment,
    directory: &Path,
    granted: &[PathBuf],
    policy: &mut Policy,
) -> Option<Vec<u8>> {
    let home = Path::new(environment.get("HOME")?).canonicalize().ok()?;
    let folder = std::env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from).join("git");
    let named = std::env::var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from);
    let files: Vec<_> = named.map_or_else(|| vec![folder.join("config"), home.join(".gitconfig")], |file| vec![file]);
    if files.iter().any(|file| file.is_file() && is_under(file, granted)) {
        return None;
    }
    // Upkeep that detaches itself would run on after the command, or fail where it cannot.
    let mut text = setting("gc.autodetach", "false");
    // Or `git gc` would stop at the records of other worktrees, which are read-only.
    for key in ["gc.reflogexpire", "gc.reflogexpireunreachable", "gc.worktreepruneexpire"] {
        text.push_str(&setting(key, "never"));
    }
    // Without it, `git add .` would take files that the user keeps out of every repository.
    let mut ignored = folder.join("ignore");
    for file in files.iter().filter(|file| file.is_file()) {
        for (key, value) in read_settings(file, directory).split('\0').filter_map(|entry| entry.split_once('\n')) {
            if key == "core.excludesfile" {
                ignored = value.strip_prefix("~/").map_or_else(|| value.into(), |rest| home.join(rest));
            } else {
                text.push_str(&setting(key, value));
            }
        }
    }
    let is_shared = ignored.is_absolute() && ignored.is_file() && !is_under(&ignored, granted);
    text.push_str(&setting("core.excludesfile", if is_shared { ignored.to_str()? } else { "/dev/null" }));
    text.push_str(&setting("core.attributesfile", "/dev/null"));
    policy.read.extend(is_shared.then_some(ignored));
    Some(text.into())
}

/// Git follows the file's includes, some of which depend on the repository.
fn read_settings(file: &Path, directory: &Path) -> String {
    let Some(git) = system_program("git") else { return String::new() };
    let mut arguments = vec![git.into()];
    arguments.extend(["config", "--null", "--includes", "--file"].map(Into::into));
    arguments.extend([file.into(), "--get-regexp".into(), SHARED_SETTINGS.into()]);
    String::from_utf8_lossy(&os::output_of(arguments, directory).unwrap_or_default()).into_owned()
}

fn setting(key: &str, value: &str) -> String {
    let (section, name) = key.split_once('.').unwrap_or_default();
    let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("[{section}]\n\t{name} = \"{value}\"\n")
}
