//! The platform calls that the standard library lacks. The crate's only `unsafe` code is here.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::thread::{self, JoinHandle};

/// Room for walking values that are nested as deep as the limits allow.
pub(crate) const STACK_BYTES: usize = 8 << 20;

/// Starts a library thread. It blocks signals, so that they reach the host's own threads.
pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let mut blocked = MaybeUninit::<libc::sigset_t>::uninit();
    let mut before = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: `sigfillset` initialises `blocked` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        // Faults must still reach their handlers.
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
    }
    // The thread inherits the mask, so there is no moment at which it could take a signal.
    let spawned = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(work);
    // SAFETY: the call above initialised `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    spawned
}

/// What ended a wait for input.
pub(crate) enum Event {
    Input,
    /// The reader of the output has gone.
    HangUp,
    Stop,
}

/// Waits until `input` or `stop` can be read, or nobody reads `output` any more.
pub(crate) fn wait_for_input(input: BorrowedFd<'_>, output: BorrowedFd<'_>, stop: BorrowedFd<'_>) -> io::Result<Event> {
    let mut watched = [watch(input, libc::POLLIN), watch(output, 0), watch(stop, libc::POLLIN)];
    poll(&mut watched)?;
    Ok(match watched.map(|fd| fd.revents != 0) {
        [_, true, _] => Event::HangUp,
        [_, _, true] => Event::Stop,
        _ => Event::Input,
    })
}

/// Waits until `output` can be written.
pub(crate) fn wait_for_room(output: BorrowedFd<'_>) -> io::Result<()> {
    poll(&mut [watch(output, libc::POLLOUT)])
}

/// Whether a file is a pipe or a socket, for which [`write_at_once`] keeps its promise.
pub(crate) fn is_pipe(file: &File) -> bool {
    file.metadata().is_ok_and(|found| found.file_type().is_fifo() || found.file_type().is_socket())
}

/// Writes a short text if there is room for it, without blocking or raising SIGPIPE. Gives the bytes written.
pub(crate) fn write_at_once(output: BorrowedFd<'_>, bytes: &[u8]) -> usize {
    let mut room = watch(output, libc::POLLOUT);
    // SAFETY: the pointer is to one live `pollfd`.
    if bytes.len() > libc::PIPE_BUF || unsafe { libc::poll(&mut room, 1, 0) } != 1 || room.revents != libc::POLLOUT {
        return 0;
    }
    let [mut sigpipe, mut before, mut pending] = [MaybeUninit::<libc::sigset_t>::zeroed(); 3];
    // SAFETY: each set is written before it is read, and the pointer and the length describe one live slice.
    unsafe {
        libc::sigemptyset(sigpipe.as_mut_ptr());
        libc::sigaddset(sigpipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, sigpipe.as_ptr(), before.as_mut_ptr());
        let written = libc::write(output.as_raw_fd(), bytes.as_ptr().cast(), bytes.len());
        // The reader has gone since the poll.
        if written < 0
            && libc::sigpending(pending.as_mut_ptr()) == 0
            && libc::sigismember(pending.as_ptr(), libc::SIGPIPE) == 1
        {
            libc::sigwait(sigpipe.as_ptr(), &mut 0);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        written.try_into().unwrap_or(0)
    }
}

fn watch(fd: BorrowedFd<'_>, events: libc::c_short) -> libc::pollfd {
    libc::pollfd { fd: fd.as_raw_fd(), events, revents: 0 }
}

fn poll(watched: &mut [libc::pollfd]) -> io::Result<()> {
    loop {
        // SAFETY: the pointer and the length describe one live slice.
        match check(unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, -1) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            other => return other,
        }
    }
}

/// Makes standard stream number `stream` another name for `target`.
pub(crate) fn redirect(stream: RawFd, target: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: a standard stream has no owner that could be surprised by the change.
    check(unsafe { libc::dup2(target.as_raw_fd(), stream) })
}

/// A copy of a descriptor that a setting names by its number.
pub(crate) fn duplicate(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call only reads the process's table, and fails for a number that is not in it.
    let copy = unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    check(copy).map(|()| unsafe { OwnedFd::from_raw_fd(copy) })
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
