//! The one way in which the library starts a program.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use nix::unistd::Pid;
use tokio::task::{JoinHandle, spawn_blocking};

use super::group::{Group, Watchdog};
use super::{Command, spawn};

/// Starts programs that do not outlive this process. It never forks, so a large heap costs nothing.
#[derive(Default)]
pub(crate) struct Launcher {
    watchdog: Arc<Watchdog>,
}

/// A program in a session of its own, which has no terminal and can be signalled as a whole.
pub(crate) struct Child {
    pub(crate) group: Group,
    // Waited for on a thread: where there is no pidfd, tokio::process takes over the host's SIGCHLD.
    pub(crate) exit: JoinHandle<io::Result<ExitStatus>>,
}

impl Launcher {
    /// Blocks until the program has been loaded. It must be called within a runtime.
    pub(crate) fn launch(&self, command: Command) -> io::Result<Child> {
        self.adopt(spawn::spawn(&command.prepare()?)?)
    }

    /// As [`launch`](Self::launch), in a sandbox.
    #[cfg(feature = "shell")]
    pub(crate) fn launch_in(&self, sandbox: &super::Sandbox, command: Command) -> io::Result<Child> {
        self.adopt(sandbox.spawn(command)?)
    }

    fn adopt(&self, leader: Pid) -> io::Result<Child> {
        let group = Group::led_by(leader, self.watchdog.clone());
        let exit = spawn_blocking(move || spawn::wait(leader));
        Ok(Child { group: group?, exit })
    }
}

/// Runs a brief program of the library's own choosing to its end, and gives its standard output. It needs no runtime.
#[cfg(feature = "shell")]
pub(crate) fn output_of(arguments: Vec<std::ffi::OsString>, directory: &std::path::Path) -> io::Result<Vec<u8>> {
    use super::Stdio;

    let (mut reader, writer) = io::pipe()?;
    let stdio = [Stdio::Null, Stdio::Fd(writer.into()), Stdio::Null];
    let command =
        Command { arguments, variables: std::env::vars_os().collect(), directory: Some(directory.into()), stdio };
    let pid = spawn::spawn(&command.prepare()?)?;
    let mut output = Vec::new();
    let read = io::Read::read_to_end(&mut reader, &mut output);
    let _ = spawn::wait(pid);
    read.map(|_| output)
}
