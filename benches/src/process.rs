//! Servers as child processes, each pinned to one core, and what they cost.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::Bench;

const START_LIMIT: Duration = Duration::from_secs(900);
const POLL_EVERY: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub struct Cores {
    pub driver: usize,
    pub server: usize,
}

impl Cores {
    /// The first and the last that this process may use.
    pub fn choose() -> Result<Self> {
        // SAFETY: a zeroed set is valid, its size is passed with it, and every index is within it.
        let allowed: Vec<_> = unsafe {
            let mut set = std::mem::zeroed();
            succeeded(libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set))?;
            (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
        };
        let [driver, .., server] = allowed[..] else { bail!("two cores are needed: for the server, and the load") };
        Ok(Self { driver, server })
    }
}

/// Pins this thread, and those that it starts.
pub fn pin(core: usize) -> io::Result<()> {
    // SAFETY: a zeroed set is valid, and its size is passed with it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(core, &mut set);
        succeeded(libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &set))
    }
}

/// User and system time of all of a process's threads, ended ones too, to the nanosecond.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both calls only write to the locals that they are given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(is_read, "cannot read the CPU time of process {pid}");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub fn resident_mib(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("the process has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

/// Runs a command to its end, which must be a success, and gives what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let (words, errors) = (command.get_args().collect::<Vec<_>>(), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{:?} {words:?} ended with {}:\n{errors}", command.get_program(), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

fn succeeded(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

impl Bench<'_> {
    pub fn temporary_dir(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("bench-", &self.paths.scratch)?)
    }

    /// Runs `program` in `dir` on the server's core. None of the user's variables reach it, so it has its defaults.
    pub fn command(&self, program: &Path, dir: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(dir).env_clear().env("HOME", dir).stdin(Stdio::null());
        let core = self.cores.server;
        // SAFETY: the closure makes only system calls. The first ends the server if the harness is killed.
        unsafe {
            command.pre_exec(move || {
                succeeded(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong))?;
                pin(core)
            })
        };
        command
    }
}

/// Killed when dropped.
pub struct Server {
    child: Child,
    output: PathBuf,
}

impl Server {
    /// Starts a [`Bench::command`].
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let output = command.get_current_dir().context("a server needs a folder")?.join("output.log");
        let file = File::create(&output)?;
        let child = command.stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { child: child.with_context(|| format!("cannot start {:?}", command.get_program()))?, output })
    }

    /// Waits until `ready`, which is given the server's output so far, finds something.
    pub fn wait_for<T>(&mut self, ready: impl Fn(&str) -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            let ended = self.child.try_wait()?;
            let output = fs::read_to_string(&self.output)?;
            if let Some(status) = ended {
                bail!("the server ended with {status}:\n{output}");
            }
            if let Some(found) = ready(&output) {
                return Ok(found);
            }
            ensure!(started.elapsed() < START_LIMIT, "the server was not ready in {START_LIMIT:?}:\n{output}");
            thread::sleep(POLL_EVERY);
        }
    }

    pub fn listening(mut self, address: SocketAddr) -> Result<Self> {
        self.wait_for(|_| TcpStream::connect(address).ok())?;
        Ok(self)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        cpu_time(self.child.id())
    }

    pub fn resident_mib(&self) -> Result<f64> {
        resident_mib(self.child.id())
    }

    /// Sends SIGTERM, and waits for the end. It yields, because a drain waits for this thread's connections.
    pub async fn stop(mut self) -> Result<()> {
        // SAFETY: the child has not been waited for, so the id is still its own.
        succeeded(unsafe { libc::kill(self.child.id() as libc::pid_t, libc::SIGTERM) })?;
        while self.child.try_wait()?.is_none() {
            tokio::time::sleep(POLL_EVERY).await;
        }
        let status = self.child.wait()?;
        ensure!(status.success(), "the server stopped with {status}:\n{}", fs::read_to_string(&self.output)?);
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
