//! A child's process group, of which nothing is left behind.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::time::{Instant, sleep};

/// Dropping this kills the group.
pub(crate) struct Group {
    id: Pid,
    watchdog: Option<Child>,
    /// Once the group is gone its id may be reused, and must not be signalled again.
    is_gone: bool,
}

impl Group {
    /// Also starts a shell that kills the group when its stdin closes, which is when this process ends in any
    /// way at all, SIGKILL included.
    pub(crate) fn led_by(leader: u32) -> io::Result<Self> {
        let mut group = Self { id: Pid::from_raw(leader.cast_signed()), watchdog: None, is_gone: false };
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"read _; kill -s KILL -- "-$0""#, &leader.to_string()]).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        group.watchdog = Some(command.spawn()?);
        Ok(group)
    }

    pub(crate) fn has_members(&mut self) -> bool {
        self.signal(None);
        !self.is_gone
    }

    fn signal(&mut self, signal: Option<Signal>) {
        self.is_gone = self.is_gone || killpg(self.id, signal).is_err();
    }

    /// SIGTERM, and after `grace` SIGKILL.
    pub(crate) async fn stop(mut self, grace: Duration) {
        self.signal(Some(Signal::SIGTERM));
        self.signal(Some(Signal::SIGCONT));
        let deadline = Instant::now() + grace;
        // Nothing announces that a process group has emptied.
        while self.has_members() && Instant::now() < deadline {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Some(Signal::SIGKILL));
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
    }
}
