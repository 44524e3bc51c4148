//! The queue from library threads to a host. The core never runs or drops host code: it holds an integer
//! token for each callable, and a thread that the host owns takes the calls.

mod workers;

use std::collections::VecDeque;
use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use self::workers::Workers;
use super::reply_batcher::gather_replies;
use crate::handler::{Call, Handler, Kind};
use crate::os::socket::{self, LocalStream};
use crate::protocol::RpcError;
use crate::util::log::{LogLevel, Logger};
use crate::util::wake;

/// While log lines of this size wait for the host, further ones are only counted.
const MOST_LOG_BYTES: usize = 16 << 20;
const FIRST_SWEEP: usize = 16;

/// A call, and the token of its callable.
type Queued = (u64, Call);

/// Something for the host to do.
pub enum Delivery {
    /// Run the callable that has this token.
    Call(u64, Call),
    /// The [`waker`](Mailbox::waker) that has this token was woken.
    Wake(u64),
    /// The [`handler`](Mailbox::handler) that has this token will never be called again.
    Released(u64),
    /// A line from the [`logger`](Mailbox::logger).
    Log(LogLevel, String),
}

/// A queue of [`Delivery`]s, for host threads that block in [`wait`](Self::wait) or a loop that polls
/// [`wake_fd`](Self::wake_fd). The limit on calls in flight bounds it.
#[derive(Clone, Default)]
pub struct Mailbox(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    calls: VecDeque<Queued>,
    notices: VecDeque<Delivery>,
    log_bytes: usize,
    dropped_log_lines: u64,
    /// Present if the host has a limit on its threads.
    workers: Option<Workers>,
    /// A waiting thread has been woken and has not come for work yet. Waking more would only crowd it.
    is_waking: bool,
    wake_fd: Option<WakeFd>,
    sweep_at: usize,
    /// Counts calls of `interrupt`.
    epoch: u64,
    refuses: bool,
    diversion: Option<Mailbox>,
}

/// A descriptor that can be read while there is something to take.
struct WakeFd {
    reader: LocalStream,
    writer: LocalStream,
    is_readable: bool,
    /// The thread that polls it is about to take without being told.
    is_attended: bool,
}

impl WakeFd {
    fn set_readable(&mut self, is_readable: bool) {
        let was_readable = std::mem::replace(&mut self.is_readable, is_readable);
        // One byte always fits, and a host that reads it itself does no harm. On Windows it may still be on its way
        // when it is to be taken back, so there it is looked for each time.
        let _ = match (was_readable, is_readable) {
            (false, true) => self.writer.write(&[0]),
            (_, false) if was_readable || cfg!(windows) => self.reader.read(&mut [0; 16]),
            _ => Ok(0),
        };
    }
}

impl State {
    fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.notices.is_empty()
    }

    fn next_notice(&mut self) -> Option<Delivery> {
        let notice = self.notices.pop_front()?;
        if let Delivery::Log(_, text) = &notice {
            self.log_bytes -= log_weight(text);
            if self.dropped_log_lines > 0 && self.log_bytes <= MOST_LOG_BYTES / 2 {
                let count = std::mem::take(&mut self.dropped_log_lines);
                self.push_log(LogLevel::Error, format!("{count} lines of the log were lost, as nothing took them"));
            }
        }
        Some(notice)
    }

    fn push_log(&mut self, level: LogLevel, text: String) {
        if self.log_bytes >= MOST_LOG_BYTES {
            self.dropped_log_lines += 1;
        } else {
            self.log_bytes += log_weight(&text);
            self.notices.push_back(Delivery::Log(level, text));
        }
    }

    fn next_call(&mut self, worker: Option<u64>, swept: &mut Vec<Queued>) -> Option<Queued> {
        match self.workers.as_mut().zip(worker) {
            Some((workers, worker)) => {
                std::iter::from_fn(|| self.calls.pop_front()).find_map(|queued| workers.admit(worker, queued, swept))
            }
            None => self.calls.pop_front(),
        }
    }

    fn release(&mut self, worker: Option<u64>) {
        if let Some((workers, worker)) = self.workers.as_mut().zip(worker) {
            workers.release(worker, &mut self.calls);
        }
    }
}

fn log_weight(text: &str) -> usize {
    size_of::<Delivery>() + text.len()
}

impl Shared {
    /// Makes the descriptor and the waiting threads agree with the queue.
    fn signal(&self, state: &mut State) {
        let work = !state.is_empty();
        if let Some(wake_fd) = state.wake_fd.as_mut().filter(|wake_fd| !wake_fd.is_attended) {
            wake_fd.set_readable(work);
        }
        if work && !state.is_waking {
            state.is_waking = self.arrived.notify_one();
        }
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.signal(&mut self.state.lock());
    }
}

impl Mailbox {
    /// An empty mailbox. It has no thread and no descriptor yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A handler that queues its calls under `token`, and [`Delivery::Released`] when it is dropped.
    pub fn handler(&self, token: u64) -> Arc<dyn Handler> {
        Arc::new(HostHandler(Address { mailbox: self.clone(), token }))
    }

    /// A waker that queues [`Delivery::Wake`], with which a host polls futures and hears of cancellation.
    pub fn waker(&self, token: u64) -> Waker {
        Arc::new(Address { mailbox: self.clone(), token }).into()
    }

    /// A logger that queues [`Delivery::Log`].
    pub fn logger(&self) -> Logger {
        let mailbox = self.clone();
        Logger::new(move |level, text| {
            mailbox.0.state.lock().push_log(level, text.into());
            wake::soon(&mailbox.0.clone().into());
        })
    }

    /// The next delivery, without blocking. If more remain, a waiting thread is woken, so that a slow call
    /// never holds up those behind it.
    pub fn take(&self) -> Option<Delivery> {
        self.take_next(None)
    }

    /// Leaves the [descriptor](Self::wake_fd) alone until the next [`take`](Self::take), which the caller must make.
    /// That spares two system calls to a loop that is about to queue a call for itself.
    pub fn expect_take(&self) {
        self.0.state.lock().wake_fd.iter_mut().for_each(|wake_fd| wake_fd.is_attended = true);
    }

    /// Has principals share `most` threads fairly. Those threads must use [`take_as`](Self::take_as).
    pub fn share_workers(&self, most: usize) {
        self.0.state.lock().workers.get_or_insert_with(|| Workers::new(most));
    }

    /// Like [`take`](Self::take), for the thread with this number. It counts for the call's principal until it takes
    /// again or is [released](Self::release).
    pub fn take_as(&self, worker: u64) -> Option<Delivery> {
        self.take_next(Some(worker))
    }

    /// Stops counting a thread that has ended, or that the host no longer holds against its limit.
    pub fn release(&self, worker: u64) {
        let mut state = self.0.state.lock();
        state.release(Some(worker));
        self.0.signal(&mut state);
    }

    fn take_next(&self, worker: Option<u64>) -> Option<Delivery> {
        loop {
            // Dropping a call can release its handler, which takes the lock.
            let mut swept = Vec::new();
            let mut state = self.0.state.lock();
            state.release(worker);
            state.wake_fd.iter_mut().for_each(|wake_fd| wake_fd.is_attended = false);
            let next = state.next_notice();
            let next =
                next.or_else(|| state.next_call(worker, &mut swept).map(|(token, call)| Delivery::Call(token, call)));
            self.0.signal(&mut state);
            let more_to_come = !state.calls.is_empty();
            drop(state);
            gather_replies(more_to_come);
            match next {
                Some(Delivery::Call(_, call)) if call.is_cancelled() => {}
                Some(Delivery::Call(token, call)) if call.is_held_back() => {
                    let (context, address) = (call.context().clone(), Address { mailbox: self.clone(), token });
                    context.on_room(&Arc::new(HeldBack(address, Mutex::new(Some(call)))).into());
                }
                other => return other,
            }
        }
    }

    /// The next delivery that is not a call, for tidying up on a thread that must not run handlers.
    pub fn take_notice(&self) -> Option<Delivery> {
        self.0.state.lock().next_notice()
    }

    /// A mark to pass to [`wait`](Self::wait). It changes at each [`interrupt`](Self::interrupt).
    pub fn epoch(&self) -> u64 {
        self.0.state.lock().epoch
    }

    /// Ends every [`wait`](Self::wait), under way or to come, that has an earlier epoch.
    pub fn interrupt(&self) {
        self.0.state.lock().epoch += 1;
        self.0.arrived.notify_all();
    }

    /// Blocks until there may be something to take; `None` after the timeout or an interruption. Keep the
    /// guard until this thread is ready to take, for instance until it holds an interpreter's lock.
    pub fn wait(&self, timeout: Duration, epoch: u64) -> Option<WakeGuard<'_>> {
        let mut state = self.0.state.lock();
        if state.epoch != epoch {
            return None;
        }
        if !state.is_empty() {
            return Some(WakeGuard(None));
        }
        if self.0.arrived.wait_for(&mut state, timeout).timed_out() {
            return None;
        }
        if state.epoch != epoch {
            state.is_waking = false;
            self.0.signal(&mut state);
            return None;
        }
        Some(WakeGuard(Some(self)))
    }

    /// A descriptor that can be read while there is something to take. Poll it, and leave the reading to
    /// [`take`](Self::take). It stays open until [`close_wake_fd`](Self::close_wake_fd) or the mailbox's end.
    /// On Windows it is a socket.
    pub fn wake_fd(&self) -> io::Result<c_int> {
        let mut state = self.0.state.lock();
        if let Some(wake_fd) = &state.wake_fd {
            return Ok(socket::number(&wake_fd.reader));
        }
        let (reader, writer) = socket::pair()?;
        reader.set_nonblocking(true)?;
        let fd = socket::number(&reader);
        state.wake_fd = Some(WakeFd { reader, writer, is_readable: false, is_attended: false });
        self.0.signal(&mut state);
        Ok(fd)
    }

    /// Closes the descriptor of [`wake_fd`](Self::wake_fd).
    pub fn close_wake_fd(&self) {
        self.0.state.lock().wake_fd = None;
    }

    /// While this is set, calls fail at once, those in the queue too. It is for a host that can no longer run them.
    pub fn set_refusing(&self, refuses: bool) {
        let mut state = self.0.state.lock();
        state.refuses = refuses;
        if refuses {
            let mut queued = std::mem::take(&mut state.calls);
            queued.extend(state.workers.iter_mut().flat_map(Workers::drain));
            drop(state);
            queued.into_iter().for_each(|(_, call)| refuse(call));
        }
    }

    /// Queues clients' calls in `other` from now on, for a host that would only pass them on. Callbacks stay here.
    pub fn divert(&self, other: Option<Self>) {
        self.0.state.lock().diversion = other;
    }

    fn notify(&self, notice: Delivery) {
        self.0.state.lock().notices.push_back(notice);
        wake::soon(&self.0.clone().into());
    }

    /// Queues a call under `token`, for a handler that chooses among mailboxes.
    pub fn push(&self, token: u64, call: Call) {
        let mut state = self.0.state.lock();
        if state.refuses {
            drop(state);
            return refuse(call);
        }
        if let Some(other) = state.diversion.clone().filter(|_| call.kind() != Kind::Callback) {
            drop(state);
            return other.push(token, call);
        }
        state.calls.push_back((token, call));
        // Cancelled calls leave the in-flight table, so a stalled host would let them pile up here.
        let mut cancelled = VecDeque::new();
        if state.calls.len() == 1 {
            state.sweep_at = FIRST_SWEEP;
        } else if state.calls.len() >= state.sweep_at {
            if state.calls.iter().any(|(_, call)| call.is_cancelled()) {
                (cancelled, state.calls) = state.calls.drain(..).partition(|(_, call)| call.is_cancelled());
            }
            state.sweep_at = 2 * state.calls.len();
        }
        drop(state);
        // Dropping a call can release its handler, which takes the lock.
        drop(cancelled);
        wake::soon(&self.0.clone().into());
    }
}

fn refuse(call: Call) {
    call.finish(RpcError::internal("The server has failed; see its log"));
}

/// While this is held, no other waiting thread is woken. The holder must [`take`](Mailbox::take) next.
pub struct WakeGuard<'a>(Option<&'a Mailbox>);

impl Drop for WakeGuard<'_> {
    fn drop(&mut self) {
        if let Some(mailbox) = self.0 {
            mailbox.0.state.lock().is_waking = false;
        }
    }
}

struct Address {
    mailbox: Mailbox,
    token: u64,
}

impl Wake for Address {
    fn wake(self: Arc<Self>) {
        self.mailbox.notify(Delivery::Wake(self.token));
    }
}

/// A call that is queued again when its client has room for the reply.
struct HeldBack(Address, Mutex<Option<Call>>);

impl Wake for HeldBack {
    fn wake(self: Arc<Self>) {
        let call = self.1.lock().take();
        if let Some(call) = call {
            self.0.mailbox.push(self.0.token, call);
        }
    }
}

struct HostHandler(Address);

impl Handler for HostHandler {
    fn call(&self, call: Call) {
        self.0.mailbox.push(self.0.token, call);
    }
}

impl Drop for HostHandler {
    fn drop(&mut self) {
        self.0.mailbox.notify(Delivery::Released(self.0.token));
    }
}

#[cfg(test)]
mod tests;
