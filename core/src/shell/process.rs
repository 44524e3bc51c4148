//! Runs one script in a session of its own, and leaves nothing of its process group behind.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::pin::pin;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal;
use process_wrap::std::{CommandWrap, ProcessSession, ResetSigmask};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::capture::{Capture, Output};
use super::environment::Environment;
use crate::process_group::Group;

const SHELL: &str = "/bin/sh";
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// From SIGTERM to SIGKILL, for a command that is interrupted and for jobs that outlive their shell.
const INTERRUPTED_GRACE: Duration = Duration::from_secs(1);
const LEFTOVER_GRACE: Duration = Duration::from_millis(100);
/// How long to wait for the pipes to close. Only a process that left the group can still hold them.
const DRAIN_TIME: Duration = Duration::from_millis(100);

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Cancelled,
}

impl Ending {
    /// As a shell reports it, with the 124 of timeout(1).
    pub(super) fn exit_code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => 128 + signal,
            Self::TimedOut => 124,
            Self::Cancelled => 128 + Signal::SIGTERM as i32,
        }
    }
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signalled(status.signal().unwrap_or_default()), Self::Exited)
    }
}

pub(super) struct Finished {
    pub(super) ending: Ending,
    pub(super) stdout: Output,
    pub(super) stderr: Output,
    /// The shell exited while jobs that it had started were still there.
    pub(super) stopped_jobs: bool,
}

/// A started script. Dropping it kills its process group.
pub(super) struct Process {
    group: Group,
    // Waited for on a thread: where there is no pidfd, tokio::process takes over the host's SIGCHLD.
    exit: JoinHandle<io::Result<ExitStatus>>,
    streams: Streams,
}

impl Process {
    /// Forks, so call it on a runtime's blocking pool.
    pub(super) fn start(script: &str, directory: &Path, environment: &Environment) -> io::Result<Self> {
        let (stdout, stdout_writer) = io::pipe()?;
        let (stderr, stderr_writer) = io::pipe()?;
        let streams = Streams([Stream::new(stdout.into())?, Stream::new(stderr.into())?]);
        let mut command = Command::new(SHELL);
        command.args(["-c", "--", script]).current_dir(directory).env_clear().envs(environment.variables());
        command.stdin(Stdio::null()).stdout(stdout_writer).stderr(stderr_writer);
        // A session has no terminal, so a password prompt fails at once.
        let mut shell = CommandWrap::from(command).wrap(ProcessSession).wrap(ResetSigmask).spawn()?.into_inner();
        let leader = shell.id();
        let exit = spawn_blocking(move || shell.wait());
        let group = Group::led_by(leader)?;
        Ok(Self { group, exit, streams })
    }

    /// Collects the output until the shell exits, `limit` passes or `cancelled` completes.
    /// `progress` gets the time so far and the bytes of output.
    pub(super) async fn finish(
        self,
        limit: Duration,
        cancelled: impl Future<Output = ()>,
        mut progress: impl FnMut(Duration, u64),
    ) -> io::Result<Finished> {
        let Self { mut group, mut exit, mut streams } = self;
        let started = Instant::now();
        let mut ticks = interval_at(started + PROGRESS_INTERVAL, PROGRESS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let (mut deadline, mut cancelled) = (pin!(sleep(limit)), pin!(cancelled));
        let ending = loop {
            tokio::select! {
                biased;
                status = &mut exit => break Ending::from(status??),
                () = &mut cancelled => break Ending::Cancelled,
                () = &mut deadline => break Ending::TimedOut,
                _ = ticks.tick() => progress(started.elapsed(), streams.total()),
                () = streams.read_some(), if streams.is_open() => {}
            }
        };

        let interrupted = matches!(ending, Ending::TimedOut | Ending::Cancelled);
        let stopped_jobs = !interrupted && group.has_members();
        // Keep reading meanwhile: a program that cleans up on SIGTERM may have more to say.
        let mut stopped = pin!(group.stop(if interrupted { INTERRUPTED_GRACE } else { LEFTOVER_GRACE }));
        loop {
            tokio::select! {
                biased;
                () = &mut stopped => break,
                () = streams.read_some(), if streams.is_open() => {}
            }
        }
        let _ = timeout(DRAIN_TIME, async {
            while streams.is_open() {
                streams.read_some().await;
            }
        })
        .await;
        let [stdout, stderr] = streams.0.map(|stream| stream.capture.finish());
        Ok(Finished { ending, stdout, stderr, stopped_jobs })
    }
}

/// stdout and stderr.
struct Streams([Stream; 2]);

impl Streams {
    fn is_open(&self) -> bool {
        self.0.iter().any(|stream| stream.is_open)
    }

    fn total(&self) -> u64 {
        self.0.iter().map(|stream| stream.capture.total()).sum()
    }

    async fn read_some(&mut self) {
        let [stdout, stderr] = &mut self.0;
        tokio::select! {
            () = stdout.read_some(), if stdout.is_open => {}
            () = stderr.read_some(), if stderr.is_open => {}
            else => {}
        }
    }
}

struct Stream {
    pipe: Receiver,
    buffer: Vec<u8>,
    capture: Capture,
    is_open: bool,
}

impl Stream {
    fn new(pipe: OwnedFd) -> io::Result<Self> {
        let buffer = Vec::with_capacity(64 << 10);
        Ok(Self { pipe: Receiver::from_owned_fd(pipe)?, buffer, capture: Capture::default(), is_open: true })
    }

    async fn read_some(&mut self) {
        self.buffer.clear();
        self.is_open = self.pipe.read_buf(&mut self.buffer).await.is_ok_and(|length| length > 0);
        self.capture.push(&self.buffer);
    }
}
