//! One bash, in a folder and on ports of its own.

use std::{
    collections::HashMap,
    env, fs,
    io::Write,
    net::{SocketAddr, TcpListener},
    os::unix::{fs::symlink, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use regex_automata::meta::Regex;
use remit::internals::server::DEFAULTS;
use tempfile::TempDir;

use crate::{
    page::root,
    transcript::{Step, missing},
};

const HANG_GUARD: Duration = Duration::from_secs(60);

pub struct Shell {
    bash: Child,
    /// Holds the scripts and their output, and `home`, where the commands run.
    dir: TempDir,
    ports: Ports,
}

impl Shell {
    pub fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let (home, bin) = (dir.path().join("home"), dir.path().join("bin"));
        [&home, &bin].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        symlink(env!("CARGO_BIN_EXE_remit"), bin.join("remit")).unwrap();
        assert!(Command::new("cp").arg("-R").arg(root().join("examples")).arg(&home).status().unwrap().success());

        let mut ports = Ports::default();
        let mut bash = Command::new("bash");
        bash.env_clear().envs(env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("REMIT_")));
        bash.env("PATH", format!("{}:{}", bin.display(), env::var("PATH").unwrap()));
        for (name, default) in DEFAULTS.iter().filter(|(_, default)| default.parse::<SocketAddr>().is_ok()) {
            bash.env(format!("REMIT_{}", name.to_uppercase()), ports.rewrite(default));
            bash.envs((*name == "listen").then(|| ("REMIT_ADDR", ports.rewrite(default))));
        }
        let bash = bash.args(["-o", "pipefail"]).current_dir(home).stdin(Stdio::piped()).process_group(0).spawn();
        Self { bash: bash.unwrap(), dir, ports }
    }

    pub fn save(&mut self, name: &str, text: &str) {
        let path = self.dir.path().join("home").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, self.ports.rewrite(text)).unwrap();
    }

    pub fn run(&mut self, step: &Step) -> Result<(), String> {
        let shown = self.ports.rewrite(&step.shown);
        let command = self.ports.rewrite(&step.command);
        let mut command = command.replace("cargo run --release --", "remit").replace("cargo run --", "remit");
        let serves = command.contains("remit serve") && !command.contains("--help") && !step.must_fail();
        if serves && !command.ends_with('&') {
            command += " &";
        }
        let [script, output, status] = ["sh", "out", "status"].map(|kind| self.scratch_file(step, kind));
        fs::write(&script, &command).unwrap();
        let line = format!("source {script:?} </dev/null >{output:?} 2>&1; echo $? >{status:?}");
        writeln!(self.bash.stdin.as_ref().unwrap(), "{line}").unwrap();

        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let has_started = |output: String| missing(&shown, &output).is_none() && (!serves || output.contains("ready"));
        let is_done =
            eventually(|| read(&status).ends_with('\n') && (!command.ends_with('&') || has_started(read(&output))));
        let (output, status) = (read(&output), read(&status));
        let fault = match missing(&shown, &output) {
            Some(part) => format!("did not print `{}`", part.trim()),
            None if !is_done => "hung".into(),
            None if (status != "0\n") != step.must_fail() => format!("exited with {}", status.trim()),
            None => return Ok(()),
        };
        Err(format!("{fault}\n$ {command}\n{output}"))
    }

    fn scratch_file(&self, step: &Step, extension: &str) -> PathBuf {
        self.dir.path().join(format!("{}.{extension}", step.line))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // The shell leads a process group, which holds the servers that it started.
        let _ = Command::new("bash").args(["-c", &format!("kill -KILL -- -{}", self.bash.id())]).status();
        let _ = self.bash.wait();
    }
}

fn eventually(holds: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > HANG_GUARD {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}

/// The free port that stands for each port that a page names.
#[derive(Default)]
struct Ports(HashMap<String, u16>);

impl Ports {
    fn rewrite(&mut self, text: &str) -> String {
        let addresses = Regex::new(r"(?:127\.0\.0\.1|localhost):[1-9][0-9]*").unwrap();
        let (mut rewritten, mut copied) = (String::new(), 0);
        for address in addresses.find_iter(text) {
            let (before, port) = text[copied..address.end()].rsplit_once(':').unwrap();
            let free = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            rewritten += &format!("{before}:{}", self.0.entry(port.into()).or_insert_with(free));
            copied = address.end();
        }
        rewritten + &text[copied..]
    }
}
