//! A child that sets itself up before `exec`, started as `posix_spawn` starts one.
//!
//! It shares this process's memory while the calling thread waits, so no page table is copied. What runs in it must
//! not allocate, lock or panic: the child could be killed while it holds a lock that this process needs.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_long, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd};

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags, open};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use crate::os::Stdio;
use crate::os::unix::command::Prepared;
use crate::os::unix::spawn::wait;

const STACK_BYTES: usize = 64 << 10;

/// What a child was doing or to which path, and the error number.
#[derive(Clone, Copy)]
pub(super) struct Failure<'a>(&'a CStr, c_int);

pub(super) type Done<'a> = Result<(), Failure<'a>>;

pub(super) trait Step<T> {
    fn step(self, what: &CStr) -> Result<T, Failure<'_>>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, what: &CStr) -> Result<T, Failure<'_>> {
        self.map_err(|error| Failure(what, error.into().raw_os_error().unwrap_or(libc::EINVAL)))
    }
}

pub(super) fn check(status: impl Into<c_long>) -> io::Result<()> {
    if status.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Runs `work`, which may end in [`exec`], in a new process with the namespaces that `flags` ask for.
pub(super) fn start<'a>(flags: c_int, work: &dyn Fn() -> Done<'a>) -> io::Result<Pid> {
    let mut stack = Box::new_uninit_slice(STACK_BYTES);
    let (pid, done) = without_signals(|| run(flags, &mut stack, work))?;
    settle(Some(pid), done)
}

/// As [`start`], after `enter` has joined namespaces. That takes two processes, as joining one of process ids moves
/// only one's children there. The second is this process's child too.
pub(super) fn start_after<'a>(enter: &dyn Fn() -> Done<'a>, work: &dyn Fn() -> Done<'a>) -> io::Result<Pid> {
    let mut stacks = Box::new_uninit_slice(2 * STACK_BYTES);
    let (first_stack, second_stack) = stacks.split_at_mut(STACK_BYTES);
    let (second_stack, second) = (Cell::new(second_stack), Cell::new(None));
    let (first, done) = without_signals(|| {
        run(0, first_stack, &|| {
            enter()?;
            let (pid, done) = run(libc::CLONE_PARENT, second_stack.take(), work).step(c"clone")?;
            second.set(Some(pid));
            done
        })
    })?;
    let _ = wait(first);
    settle(second.get(), done)
}

fn settle(pid: Option<Pid>, done: Done<'_>) -> io::Result<Pid> {
    let Err(Failure(what, code)) = done else { return pid.ok_or_else(|| io::Error::other("it was killed")) };
    let _ = pid.map(wait);
    let cause = io::Error::from_raw_os_error(code);
    Err(io::Error::new(cause.kind(), format!("{}: {cause}", what.to_string_lossy())))
}

/// A handler of the host's must not run in the child.
fn without_signals<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let result = work();
    let _ = before.thread_set_mask();
    result
}

fn run<'a>(flags: c_int, stack: &mut [MaybeUninit<u8>], work: &dyn Fn() -> Done<'a>) -> io::Result<(Pid, Done<'a>)> {
    extern "C" fn entry(body: *mut c_void) -> c_int {
        // SAFETY: `run` passes a pointer to this type, and is suspended for as long as it is used.
        unsafe { (*body.cast::<&dyn Fn()>())() };
        0
    }
    let done = Cell::new(Ok(()));
    let body = || done.set(work());
    let mut body: &dyn Fn() = &body;
    let top = stack.as_mut_ptr_range().end.map_addr(|address| address & !15);
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends this thread until the child has called `exec` or ended, so the child alone uses the
    // stack, the closure and this thread's own variables.
    let pid = unsafe { libc::clone(entry, top.cast(), flags, (&raw mut body).cast()) };
    check(pid).map(|()| (Pid::from_raw(pid), done.get()))
}

/// Gives the child a session, its directory, its three streams and no other descriptor, and default signal actions.
pub(super) fn set_up(command: &Prepared) -> Done<'_> {
    rustix::process::setsid().step(c"setsid")?;
    if let Some(directory) = &command.directory {
        rustix::process::chdir(directory.as_c_str()).step(directory)?;
    }
    for (number, stream) in (0..).zip(&command.stdio) {
        let fd = match stream {
            Stdio::Inherit => continue,
            // Opened here: through /proc, a descriptor from outside leads to a mount that is not read-only.
            Stdio::Null => open(c"/dev/null", OFlags::RDWR, Mode::empty()).step(c"/dev/null")?.into_raw_fd(),
            Stdio::Fd(fd) => fd.as_raw_fd(),
        };
        // SAFETY: the child has a descriptor table of its own.
        check(unsafe { libc::dup2(fd, number) }).step(c"dup2")?;
    }
    // SAFETY: as above, and none is closed before `exec`.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
        .step(c"close_range")?;
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the child has signal actions of its own.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

/// Has the kernel reap the child's children, also after `exec`.
pub(super) fn ignore_children() {
    // SAFETY: the child has signal actions of its own.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Drops all other capabilities for good, even for root.
pub(super) fn keep_only(kept: CapabilitySet) -> Done<'static> {
    set_no_new_privs(true).step(c"no_new_privs")?;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    set_capabilities(None, sets).step(c"capset")
}

/// Enters a Landlock domain of its own. The crate's way consumes the ruleset.
pub(super) fn restrict(ruleset: BorrowedFd<'_>) -> Done<'static> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).step(c"Landlock")
}

/// Returns only if it fails.
pub(super) fn exec(command: &Prepared) -> Done<'_> {
    SigSet::empty().thread_set_mask().step(c"sigprocmask")?;
    let (arguments, variables) = (command.arguments.pointers.as_ptr(), command.variables.pointers.as_ptr());
    // SAFETY: both arrays end with a null pointer, and `command` owns their strings.
    check(unsafe { libc::execve(command.program.as_ptr(), arguments, variables) }).step(&command.program)
}
