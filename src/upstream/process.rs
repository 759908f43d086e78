//! An MCP server as a child process, which never outlives us.

use std::{
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::{MAX_REPLY_BYTES, environment::Launch, stdio::Lines};
use crate::model::{Error, Result, error::Doing, text::quoted};

/// Clients kill the gateway 2 s after their own SIGTERM, and its child must be gone by then.
const TERM_GRACE: Duration = Duration::from_secs(1);
/// Waits for the end of its stdin, and then ends its process group as [`Process::end`] does.
const WATCHDOG: &str = "trap '' TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

/// A server's process. It leads a group of its own, since `npx` and shells start the real server as their child.
/// Dropping it kills that group.
pub(crate) struct Process {
    child: Child,
    group: Option<Pid>,
    /// An error where there is no `/bin/sh`, as in some containers.
    watchdog: io::Result<Child>,
}

/// SIGKILL gives us no chance to end the server, but it does close our end of a pipe. A shell in the server's group
/// waits for that.
fn start_watchdog(group: Pid) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG]).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.process_group(group.as_raw_pid()).spawn()
}

impl Process {
    /// Starts a server that shares our stderr.
    pub(crate) fn start(launch: &Launch) -> Result<(Self, ChildStdin, Lines<ChildStdout>)> {
        // Otherwise the child could read our environment in /proc, as our own user.
        #[cfg(target_os = "linux")]
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
            .doing("hide the API key from the MCP server")?;
        let mut command = Command::new(&launch.program);
        command.args(&launch.arguments).env_clear().envs(&launch.variables);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = command.spawn().doing(format_args!("start {}", quoted(&launch.label)))?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.ok_or_else(|| Error::unavailable("the MCP server has no pipes"))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let group = group.ok_or_else(|| Error::unavailable("the MCP server has no process id"))?;
        let process = Self { child, group: Some(group), watchdog: start_watchdog(group) };
        Ok((process, stdin, Lines::new(stdout, MAX_REPLY_BYTES)))
    }

    /// Why the server would outlive a SIGKILL of this process, if it would.
    pub(crate) fn watchdog_fault(&self) -> Option<&io::Error> {
        self.watchdog.as_ref().err()
    }

    pub(crate) async fn wait(&mut self) -> Option<ExitStatus> {
        self.child.wait().await.ok()
    }

    /// SIGTERM, and soon after SIGKILL.
    pub(crate) async fn end(mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal(signal);
            let _ = timeout(TERM_GRACE, self.child.wait()).await;
        }
        if let Ok(watchdog) = &mut self.watchdog {
            let _ = timeout(TERM_GRACE, watchdog.wait()).await;
        }
        self.group = None;
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            // This fails only if the group has ended.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
