//! A real `remit serve`, on a data directory and ports of its own.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use super::{
    Api, PATIENCE, Run,
    cli::{self, BINARY},
};

/// Flags that a test gets unless it gives its own.
const DEFAULT_FLAGS: &[(&str, &str)] =
    &[("--listen", "127.0.0.1:0"), ("--http-listen", "127.0.0.1:0"), ("--log-format", "json"), ("--workers", "2")];

/// How to start a server. Change `Server::launch` before a restart to start it differently.
#[derive(Clone, Default)]
pub struct Launch {
    pub flags: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Shell commands, such as `ulimit`, to run in the process before it becomes the server.
    pub shell: Option<String>,
}

impl Launch {
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// A server that has a directory, and has not been started.
    pub fn prepare(self) -> Server {
        let dir = TempDir::new().unwrap();
        Server { launch: self, dir, process: None, stderr: Arc::default(), ready: Value::Null }
    }

    pub fn start(self) -> Server {
        let mut server = self.prepare();
        server.resume();
        server
    }
}

/// Killed when dropped. In a failing test it then prints its stderr.
pub struct Server {
    pub launch: Launch,
    /// The fields of the latest "ready" line.
    pub ready: Value,
    dir: TempDir,
    process: Option<Process>,
    stderr: Arc<Mutex<String>>,
}

struct Process {
    child: Child,
    reader: JoinHandle<()>,
    ready: Mutex<mpsc::Receiver<Value>>,
}

impl Server {
    pub fn start() -> Self {
        Launch::default().start()
    }

    pub fn with_flags(flags: &[&str]) -> Self {
        Launch::default().flags(flags).start()
    }

    pub async fn with_bundle(bundle: Value) -> Self {
        let server = Self::start();
        server.admin().apply(bundle).await;
        server
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// Writes a file beside the data directory, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().into()
    }

    /// The `host:port` of the listener that the "ready" line calls `name`.
    pub fn address(&self, name: &str) -> &str {
        self.ready[name].as_str().unwrap_or_else(|| panic!("no {name} in {}", self.ready))
    }

    pub fn grpc(&self) -> &str {
        self.address("grpc")
    }

    pub fn http(&self) -> &str {
        self.address("http")
    }

    pub fn admin_key(&self) -> String {
        fs::read_to_string(self.data_dir().join("admin.key")).unwrap().trim().into()
    }

    /// A new connection with every scope. Ports change at a restart, so ask again after one.
    pub fn admin(&self) -> Api {
        Api::new(self.grpc(), &self.admin_key())
    }

    /// A new connection that sends no key.
    pub fn channel(&self) -> Channel {
        Endpoint::from_shared(format!("http://{}", self.grpc())).unwrap().connect_lazy()
    }

    pub async fn is_serving(&self, service: &str) -> bool {
        let reply = HealthClient::new(self.channel()).check(HealthCheckRequest { service: service.into() }).await;
        reply.unwrap().get_ref().status() == ServingStatus::Serving
    }

    /// A client command that points at this server, with the admin key.
    pub fn cli_command(&self, args: &[&str]) -> Command {
        let mut command = cli::remit(args);
        command.env("REMIT_ADDR", self.grpc()).env("REMIT_API_KEY", self.admin_key());
        command
    }

    pub fn cli(&self, args: &[&str]) -> Run {
        cli::run(&mut self.cli_command(args), "")
    }

    /// What the latest process has written so far.
    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// The command that starts this server.
    pub fn command(&self) -> Command {
        let mut command = cli::without_settings(if self.launch.shell.is_some() { "sh" } else { BINARY });
        if let Some(shell) = &self.launch.shell {
            command.args(["-c", &format!("{shell}; exec \"$0\" \"$@\""), BINARY]);
        }
        command.arg("serve").arg("--data-dir").arg(self.data_dir()).args(&self.launch.flags);
        for (flag, value) in DEFAULT_FLAGS.iter().filter(|(flag, _)| !self.launch.flags.iter().any(|it| it == flag)) {
            command.args([flag, value]);
        }
        command.envs(self.launch.env.iter().cloned());
        command
    }

    /// Starts the process, and does not wait for it to be ready.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "the server is running");
        let mut child = self.command().stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        self.stderr = Arc::default();
        let (stderr, (announce, ready)) = (self.stderr.clone(), mpsc::channel());
        let reader = thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                stderr.lock().unwrap().extend([&line, "\n"]);
                if let Some(fields) = serde_json::from_str::<Value>(&line).ok().filter(|it| it["message"] == "ready") {
                    let _ = announce.send(fields);
                }
            }
        });
        self.process = Some(Process { child, reader, ready: Mutex::new(ready) });
    }

    /// Starts the process and waits until it is ready, or has exited.
    pub fn try_resume(&mut self) -> Result<(), ExitStatus> {
        self.spawn();
        let ready = self.process.as_ref().unwrap().ready.lock().unwrap().recv_timeout(PATIENCE);
        self.ready = ready.map_err(|_| self.wait())?;
        Ok(())
    }

    #[track_caller]
    pub fn resume(&mut self) {
        self.try_resume().expect("the server starts");
    }

    /// A clean stop and a start, on the same data directory.
    pub async fn restart(&mut self) {
        self.stop().await;
        self.resume();
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the server is running").child.id()
    }

    /// Sends a signal such as `TERM`, and does not wait.
    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())]).status();
        assert!(sent.unwrap().success());
    }

    /// SIGSTOP reaches one thread, which stops the others only once it gets to run.
    pub async fn freeze(&self) {
        self.signal("STOP");
        let is_stopped =
            |task: fs::DirEntry| fs::read_to_string(task.path().join("stat")).is_ok_and(|it| it.contains(") T "));
        let tasks = || fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        super::eventually("every thread has stopped", async || tasks().all(is_stopped)).await;
    }

    /// SIGTERM, which must end in a clean exit.
    pub async fn stop(&mut self) {
        self.signal("TERM");
        assert!(self.exited().await.success());
    }

    /// Waits for the exit while the test's own connections keep running, as a drain needs them to.
    pub async fn exited(&mut self) -> ExitStatus {
        super::eventually("the server exits", async || self.has_exited()).await;
        self.wait()
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.process.as_mut().expect("the server is running").child.kill().unwrap();
        self.wait();
    }

    pub fn resident_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
        kib.unwrap().parse::<u64>().unwrap() << 10
    }

    fn has_exited(&mut self) -> bool {
        self.process.as_mut().unwrap().child.try_wait().unwrap().is_some()
    }

    fn wait(&mut self) -> ExitStatus {
        let deadline = Instant::now() + PATIENCE;
        while !self.has_exited() {
            assert!(Instant::now() < deadline, "the server did not exit");
            thread::sleep(Duration::from_millis(2));
        }
        let mut process = self.process.take().unwrap();
        process.reader.join().unwrap();
        process.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.process.is_some() {
            self.kill();
        }
        if thread::panicking() {
            eprintln!("the server's stderr:\n{}", self.stderr());
        }
    }
}
