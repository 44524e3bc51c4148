//! The Landlock ruleset: which files commands can open, and that they reach no process outside.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};

use super::view::{DEVICES, FILES, reroot};
use crate::os::Policy;

/// The newest that has been tried. An older kernel enforces the part that it knows.
const KNOWN: ABI = ABI::V9;

type Rules = Vec<(PathBuf, BitFlags<AccessFs>)>;

/// What this kernel's Landlock can refuse, besides opening files.
#[derive(Clone, Copy)]
pub(super) struct Support {
    /// Signals, and connections to abstract sockets.
    pub(super) scopes: bool,
    /// Connections to sockets that have a path.
    pub(super) sockets: bool,
}

impl Support {
    /// `None` without Landlock, or with its first version, under which no file can move to another folder.
    pub(super) fn detect() -> Option<Self> {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let handles = |access: AccessFs| strict().handle_access(access).is_ok();
        let scopes = strict().scope(Scope::from_all(KNOWN)).is_ok();
        handles(AccessFs::Refer).then(|| Self { scopes, sockets: handles(AccessFs::ResolveUnix) })
    }
}

/// For the tree that begins at `root`.
pub(super) fn in_namespaces(policy: &Policy, root: &Path, temporary: &Path) -> io::Result<OwnedFd> {
    let mut rules = granted(policy);
    rules.extend([("/".into(), AccessFs::ReadDir.into()), (FILES.into(), AccessFs::from_read(KNOWN))]);
    let private = [temporary, Path::new("/dev/shm"), Path::new("/dev/pts")];
    rules.extend(private.map(|path| (path.into(), AccessFs::from_all(KNOWN))));
    create(rules.into_iter().map(|(path, access)| (reroot(root, &path), access)))
}

pub(super) fn on_host(policy: &Policy, temporary: &Path, files: &Path) -> io::Result<OwnedFd> {
    let mut rules = vec![(temporary.into(), AccessFs::from_all(KNOWN)), (files.into(), AccessFs::from_read(KNOWN))];
    for (path, access) in granted(policy) {
        add_without(&policy.hidden, path, access, &mut rules);
    }
    create(rules)
}

fn granted(policy: &Policy) -> Rules {
    let real = |paths: &[PathBuf]| paths.iter().filter_map(|path| path.canonicalize().ok()).collect::<Vec<_>>();
    let mut rules: Rules = DEVICES.map(|path| (path.into(), AccessFs::ReadFile | AccessFs::WriteFile)).into();
    let readable = real(&policy.read).into_iter().chain(["/proc".into()]);
    rules.extend(readable.map(|path| (path, AccessFs::from_read(KNOWN))));
    for path in real(&policy.write) {
        // A socket that an outside process listens on must be granted by its own name.
        let mut access = AccessFs::from_all(KNOWN);
        access.set(AccessFs::ResolveUnix, path.metadata().is_ok_and(|found| found.file_type().is_socket()));
        rules.push((path, access));
    }
    rules
}

/// Landlock has no exceptions, so a folder with something hidden in it is granted entry by entry.
fn add_without(hidden: &[PathBuf], path: PathBuf, access: BitFlags<AccessFs>, rules: &mut Rules) {
    if !hidden.iter().any(|secret| secret.starts_with(&path) && *secret != path) {
        return rules.push((path, access));
    }
    for entry in path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if !hidden.contains(&entry) && !entry.is_symlink() {
            add_without(hidden, entry, access, rules);
        }
    }
}

fn create(rules: impl IntoIterator<Item = (PathBuf, BitFlags<AccessFs>)>) -> io::Result<OwnedFd> {
    let build = || -> Result<Option<OwnedFd>, RulesetError> {
        let ruleset = Ruleset::default().handle_access(AccessFs::from_all(KNOWN))?.scope(Scope::from_all(KNOWN))?;
        let rules = rules.into_iter().flat_map(|(path, access)| path_beneath_rules([path], access));
        Ok(ruleset.create()?.add_rules(rules)?.into())
    };
    build().map_err(io::Error::other)?.ok_or_else(|| io::Error::other("Landlock is turned off"))
}
