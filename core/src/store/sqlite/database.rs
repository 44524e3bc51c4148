//! An open file. Reads never wait for a lock, so they run on the caller's thread. Writes have a thread of their own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::fault::Fault;
use super::presence::Presence;
use super::{file, tables};
use crate::os::sys;
use crate::store::encode;

const SWEEP_PAUSE: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce(&mut Writer) + Send>;

// The fields are dropped in this order, so the writer's connection is the last to close.
pub(super) struct Database {
    pub(super) secret: String,
    pub(super) presence: Presence,
    reader: Mutex<Connection>,
    last_message: AtomicI64,
    is_damaged: Arc<AtomicBool>,
    jobs: mpsc::Sender<Job>,
    _thread: JoinOnDrop,
    _path: Arc<PathBuf>,
}

impl Database {
    /// The messages that the file holds already are received only `with_backlog`.
    pub(super) fn open(path: &Path, with_backlog: bool) -> Result<Self, Fault> {
        let path = file::prepare(path)?;
        let mut db = file::connect(&path)?;
        file::set_up(&mut db, &path)?;
        let (reader, secret) = (Mutex::new(file::connect(&path)?), tables::secret(&db)?);
        let last_message = AtomicI64::new(if with_backlog { 0 } else { tables::last_message(&db)? });
        let (presence, is_damaged) = (Presence::open(&path)?, Arc::new(AtomicBool::new(false)));
        let (writer, (jobs, queue)) = (Writer { db, is_damaged: is_damaged.clone() }, mpsc::channel());
        let thread = JoinOnDrop(Some(sys::spawn("ferrule-store", move || writer.run(&queue))?));
        Ok(Self { secret, presence, reader, last_message, is_damaged, jobs, _thread: thread, _path: path })
    }

    pub(super) fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, Fault> {
        query(&self.reader.lock()).inspect_err(|fault| note(&self.is_damaged, fault))
    }

    /// Runs `change` in a transaction, whether or not the future is awaited.
    pub(super) fn write<T: Send + 'static, F: FnOnce(&Connection) -> Result<T, Fault> + Send + 'static>(
        &self,
        change: F,
    ) -> impl Future<Output = Result<T, Fault>> + Send + use<T, F> {
        let ((done, outcome), queued_at) = (oneshot::channel(), Instant::now());
        let _ = self.jobs.send(Box::new(move |writer| {
            // Behind a process that is stuck with the lock, each write in the queue would wait for its own timeout.
            let outcome =
                if queued_at.elapsed() > file::LOCK_TIMEOUT { Err(Fault::Locked) } else { writer.apply(change) };
            let _ = done.send(outcome);
        }));
        async { outcome.await.unwrap_or_else(|_| Err(Fault::Other("its thread has ended".into()))) }
    }

    /// Gives `deliver` each new message that is for all or for one of `replicas`, and counts them.
    pub(super) fn receive(&self, replicas: &[&String], deliver: impl Fn(Option<&str>, &str)) -> Result<usize, Fault> {
        let (replicas, mut count) = (encode(&replicas), 0);
        let next = |db: &Connection| tables::next_message(db, self.last_message.load(Ordering::Relaxed), &replicas);
        while let Some(tables::Message { id, recipient, body }) = self.read(next)? {
            self.last_message.store(id, Ordering::Relaxed);
            let Some(body) = body else { continue };
            if recipient.is_some() {
                drop(self.write(move |db| tables::remove_message(db, id)));
            }
            deliver(recipient.as_deref(), &body);
            count += 1;
        }
        Ok(count)
    }
}

fn note(is_damaged: &AtomicBool, fault: &Fault) {
    is_damaged.fetch_or(fault.is_lasting(), Ordering::Relaxed);
}

struct Writer {
    db: Connection,
    is_damaged: Arc<AtomicBool>,
}

impl Writer {
    fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        let mut next_sweep = Instant::now() + SWEEP_PAUSE;
        loop {
            match jobs.recv_timeout(next_sweep.saturating_duration_since(Instant::now())) {
                Ok(job) => job(&mut self),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if next_sweep <= Instant::now() {
                // What stops this also stops a write that has somebody to tell.
                let _ = self.apply(tables::sweep);
                next_sweep = Instant::now() + SWEEP_PAUSE;
            }
        }
        if !self.is_damaged.load(Ordering::Relaxed) {
            file::close(self.db);
        }
    }

    fn apply<T>(&mut self, change: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.is_damaged.load(Ordering::Relaxed) {
            return Err(Fault::Damaged);
        }
        let transact = || {
            let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = change(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        };
        transact().inspect_err(|fault| note(&self.is_damaged, fault))
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}
