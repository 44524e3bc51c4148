//! The namespaces that all commands of a sandbox share.
//!
//! Their first process is a `cat` that reads from this one. However this process ends, that one does too, and the
//! kernel then kills every other process in there.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags, ResolveFlags, fstat, open, openat2};
use rustix::process::{PidfdFlags, getegid, geteuid, pidfd_open};
use rustix::thread::{CapabilitySet, ThreadNameSpaceType as Kinds, move_into_thread_name_spaces};

use super::child::{self, Done, Step};
use super::mounts::{self, Action};
use super::view;
use crate::os::unix::command::c_string;
use crate::os::unix::spawn::wait;
use crate::os::{Command, Guard, Policy, Stdio, system_program};

pub(super) struct Namespaces {
    init: Init,
    pidfd: OwnedFd,
    kinds: Kinds,
    guards: Vec<(CString, Guard)>,
}

const BASIC: Kinds = Kinds::MOUNT.union(Kinds::PROCESS_ID);

/// Tries `make` with a user namespace, and for root first without: in one, root cannot reach other users' files.
/// It gets the kinds to ask for, and what must be done first in them.
fn as_this_user<T>(kinds: Kinds, make: impl Fn(Kinds, Vec<Action>) -> io::Result<T>) -> io::Result<T> {
    if geteuid().is_root()
        && let Ok(made) = make(kinds, Vec::new())
    {
        return Ok(made);
    }
    let same = |id: u32| format!("{id} {id} 1").into_bytes();
    let mapping = [
        Action::Write(c"/proc/self/setgroups".into(), "deny".into()),
        Action::Write(c"/proc/self/uid_map".into(), same(geteuid().as_raw())),
        Action::Write(c"/proc/self/gid_map".into(), same(getegid().as_raw())),
    ];
    make(kinds | Kinds::USER, mapping.into())
}

impl Namespaces {
    /// Tries the steps that systems refuse: making them, mounting in them, and mounting /proc.
    pub(super) fn are_granted() -> bool {
        let trial = |kinds: Kinds, mut actions: Vec<Action>| {
            actions.extend([Action::Isolate, Action::Mount { at: c"/proc".into(), kind: c"proc", options: c"" }]);
            child::start(kinds.bits().cast_signed(), &|| actions.iter().try_for_each(Action::perform)).map(wait)
        };
        as_this_user(BASIC, trial).is_ok()
    }

    pub(super) fn new(policy: &Policy) -> io::Result<Self> {
        let mut kinds = BASIC | Kinds::INTER_PROCESS_COMMUNICATION;
        kinds.set(Kinds::NETWORK, !policy.network);
        as_this_user(kinds, |kinds, actions| Self::of(kinds, actions, policy))
    }

    fn of(kinds: Kinds, mut actions: Vec<Action>, policy: &Policy) -> io::Result<Self> {
        actions.extend(view::build(policy)?);
        actions.extend(kinds.contains(Kinds::NETWORK).then_some(Action::RaiseLoopback));

        let init = Init::start(kinds, &actions)?;
        let id = rustix::process::Pid::from_raw(init.id.as_raw()).ok_or(io::ErrorKind::NotFound)?;
        let guards = policy.guards.iter().map(|(path, guard)| Ok((c_string(path)?, *guard)));
        Ok(Self {
            pidfd: pidfd_open(id, PidfdFlags::empty())?,
            init,
            kinds,
            guards: guards.collect::<io::Result<_>>()?,
        })
    }

    /// The way from outside to the commands' `/`.
    pub(super) fn root(&self) -> PathBuf {
        format!("/proc/{}/root", self.init.id).into()
    }

    /// The real path in there of the directory `path`, if it is on the same file system as `beside`.
    pub(super) fn directory_beside(&self, path: &Path, beside: &Path) -> Option<PathBuf> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = open(self.root(), flags, Mode::empty()).ok()?;
        let find = |path: &Path| openat2(&root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT).ok();
        let found = find(path)?;
        let is_beside = fstat(&found).ok()?.st_dev == fstat(find(beside)?).ok()?.st_dev;
        std::fs::read_link(format!("/proc/self/fd/{}", found.as_raw_fd())).ok().filter(|_| is_beside)
    }

    /// Runs `work` in a new process in there.
    pub(super) fn start<'a>(&'a self, work: &dyn Fn() -> Done<'a>) -> io::Result<Pid> {
        let enter = || {
            move_into_thread_name_spaces(self.pidfd.as_fd(), self.kinds).step(c"entering the sandbox")?;
            // Each time, since a mount is lost when its file is replaced from outside, as `git config` does.
            self.guards.iter().try_for_each(|(path, guard)| mounts::guard(path, *guard).step(path))
        };
        child::start_after(&enter, work)
    }
}

struct Init {
    id: Pid,
    input: UnixStream,
    parent: Pid,
}

impl Init {
    fn start(kinds: Kinds, actions: &[Action]) -> io::Result<Self> {
        let cat = system_program("cat").ok_or_else(|| io::Error::other("the system has no `cat`"))?;
        let (input, its_end) = UnixStream::pair()?;
        let stdio = [Stdio::Fd(its_end.try_clone()?.into()), Stdio::Fd(its_end.into()), Stdio::Null];
        let command = Command { arguments: vec![cat.into()], variables: BTreeMap::new(), directory: None, stdio };
        let command = command.prepare()?;
        let id = child::start(kinds.bits().cast_signed(), &|| {
            actions.iter().try_for_each(Action::perform)?;
            child::set_up(&command)?;
            child::ignore_children();
            child::keep_only(CapabilitySet::empty())?;
            child::exec(&command)
        })?;
        drop(command);
        let mut init = Self { id, input, parent: Pid::this() };
        // The echo shows that it runs.
        init.input.write_all(b"\n").and_then(|()| init.input.read_exact(&mut [0]))?;
        Ok(init)
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        if self.parent == Pid::this() {
            let _ = self.input.shutdown(std::net::Shutdown::Both);
            // It ends only once every command has been reaped, which may be up to the caller.
            let id = self.id;
            let _ = crate::os::sys::spawn("ferrule-reaper", move || wait(id));
        }
    }
}
