//! Plans the tree of files that commands see: what the policy grants, in its usual place, and nothing else.
//!
//! Landlock alone would refuse the rest, but programs cope far better with a file that is missing than with one that
//! they may not read. Nor does Landlock stop a change of mode or, before its ABI 9, a connection to a socket.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::io;
use std::path::{Path, PathBuf};

use super::mounts::{Action, NEW, OLD};
use crate::os::Policy;
use crate::os::unix::command::c_string;

/// The folder of the policy's own files. No grant can cover it.
pub(super) const FILES: &str = "/dev/ferrule";
pub(super) const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "fd/2"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
];

enum Node {
    /// A new file system, with its options, that is read-only once it has been filled.
    Sealed(&'static CStr, &'static CStr),
    Open(&'static CStr, &'static CStr),
    Host {
        writable: bool,
    },
    /// Covers a file of the host's.
    Blank,
    Link(PathBuf),
    File(Vec<u8>),
}

const EMPTY: Node = Node::Sealed(c"tmpfs", c"mode=755");
const SCRATCH: Node = Node::Open(c"tmpfs", c"mode=1777");

/// The commands' private folder.
pub(super) fn temporary(policy: &Policy) -> PathBuf {
    let is_tmp = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == Path::new("/tmp"));
    if policy.read.iter().chain(&policy.write).any(is_tmp) { "/dev/shm".into() } else { "/tmp".into() }
}

pub(super) fn build(policy: &Policy) -> io::Result<Vec<Action>> {
    let nodes = plan(policy);
    let (mut actions, mut seals) = (vec![Action::Isolate, Action::Begin], Vec::new());
    let mut placed: BTreeMap<&Path, &Node> = BTreeMap::new();
    // A path sorts after the folders above it.
    for (path, node) in &nodes {
        let (base, above) =
            path.ancestors().find_map(|base| Some((base, Some(*placed.get(base)?)))).unwrap_or((path, None));
        let is_needed = match (above, node) {
            (Some(Node::Host { writable: already }), Node::Host { writable }) => *writable && !already,
            (Some(Node::Host { .. }), Node::Link(_)) => false,
            (Some(Node::Host { .. }), _) => true,
            (_, Node::Blank) | (Some(Node::Link(_)), _) => false,
            _ => true,
        };
        if !is_needed {
            continue;
        }
        let between: Vec<_> = path.ancestors().skip(1).take_while(|folder| *folder != base).collect();
        for folder in between.into_iter().rev() {
            actions.push(Action::MakeFolder(under(NEW, folder)?));
        }
        actions.extend(node.actions(path)?);
        if matches!(node, Node::Sealed(..)) {
            seals.push(Action::Seal(under(NEW, path)?));
        }
        placed.insert(path, node);
    }
    Ok(actions.into_iter().chain(seals).chain([Action::Finish]).collect())
}

fn plan(policy: &Policy) -> BTreeMap<PathBuf, Node> {
    let mut nodes = BTreeMap::from([("/".into(), EMPTY), ("/tmp".into(), SCRATCH), ("/dev/shm".into(), SCRATCH)]);
    nodes.extend(policy.hidden.iter().map(|path| (path.clone(), if path.is_dir() { EMPTY } else { Node::Blank })));
    let devices = DEVICES.map(PathBuf::from);
    for (paths, writable) in [(&devices[..], false), (&policy.read, false), (&policy.write, true)] {
        for path in paths {
            let Ok(real) = path.canonicalize() else { continue };
            add_links(path, &mut nodes);
            // Or writing beside it would seem to work, and go to the private folder.
            if let Some(top) = real.ancestors().find(|folder| folder.parent() == Some(Path::new("/tmp"))) {
                nodes.entry(top.into()).or_insert(EMPTY);
            }
            nodes.insert(real, Node::Host { writable });
        }
    }
    nodes.insert("/dev".into(), EMPTY);
    nodes.insert("/dev/pts".into(), Node::Open(c"devpts", c"newinstance,ptmxmode=666"));
    // Each command is a Landlock domain of its own, and so sees only its own processes.
    nodes.insert("/proc".into(), Node::Sealed(c"proc", c"hidepid=ptraceable"));
    nodes.extend(LINKS.map(|(at, target)| (at.into(), Node::Link(target.into()))));
    nodes.extend(policy.files.iter().map(|(name, content)| (Path::new(FILES).join(name), Node::File(content.clone()))));
    nodes
}

/// Adds the symbolic links on the way to `path`, which is known to lead somewhere.
fn add_links(path: &Path, nodes: &mut BTreeMap<PathBuf, Node>) {
    for step in path.ancestors() {
        let (Ok(target), Some(name)) = (step.read_link(), step.file_name()) else { continue };
        let Some(folder) = step.parent().and_then(|folder| folder.canonicalize().ok()) else { continue };
        if nodes.insert(folder.join(name), Node::Link(target.clone())).is_none() {
            add_links(&folder.join(target), nodes);
        }
    }
}

impl Node {
    fn actions(&self, path: &Path) -> io::Result<Vec<Action>> {
        let at = under(NEW, path)?;
        Ok(match self {
            Self::Sealed(kind, options) | Self::Open(kind, options) => {
                vec![Action::MakeFolder(at.clone()), Action::Mount { at, kind, options }]
            }
            Self::Host { writable } => {
                let make = if path.is_dir() { Action::MakeFolder } else { Action::MakeFile };
                vec![make(at.clone()), Action::Bind { at, source: under(OLD, path)?, writable: *writable }]
            }
            Self::Blank => vec![Action::Bind { at, source: under(OLD, Path::new("/dev/null"))?, writable: false }],
            Self::Link(target) => vec![Action::Link { at, target: c_string(target)? }],
            Self::File(content) => vec![Action::MakeFile(at.clone()), Action::Write(at, content.clone())],
        })
    }
}

fn under(root: &str, path: &Path) -> io::Result<CString> {
    c_string(reroot(Path::new(root), path))
}

/// Where the absolute `path` is, in a tree that begins at `root`.
pub(super) fn reroot(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
