//! A PostgreSQL of the test's own, on loopback.

use std::{
    fs::{self, File},
    net::SocketAddr,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use remit::internals::storage::{Database, PostgresStore, Target};
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::support::{PATIENCE, run};

/// The part of [`PASSWORD`] that reads the same in a URL.
pub const SECRET_WORD: &str = "hunter2";
pub const PASSWORD: &str = "hunter2@/%";

pub fn url_of(address: SocketAddr) -> String {
    format!("postgres://remit:{SECRET_WORD}%40%2F%25@{address}/postgres")
}

pub struct Cluster {
    dir: TempDir,
    /// Bound but not listening, so that nobody else is given the port while the server is down.
    port: TcpSocket,
    /// PostgreSQL refuses to run as root.
    owner: Option<[u32; 2]>,
    process: Option<Child>,
}

/// Debian keeps the server's programs off the PATH.
pub fn programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions.map(|version| version.path().join("bin")).max().unwrap_or_default()
}

fn output(command: &mut Command) -> String {
    run(command, "").ok().stdout.trim().into()
}

impl Cluster {
    pub fn start() -> Self {
        let id = |flag| output(Command::new("id").args([flag, "postgres"])).parse().unwrap();
        let owner = rustix::process::geteuid().is_root().then(|| ["-u", "-g"].map(id));
        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).and_then(|()| port.bind(([127, 0, 0, 1], 0).into())).unwrap();
        let mut cluster = Self { dir: TempDir::new().unwrap(), port, owner, process: None };
        cluster.own(cluster.dir.path(), 0o700);
        let password = cluster.file("password", PASSWORD);
        let flags = "-D data -U remit -E UTF8 --no-locale --no-sync --auth-local=trust --auth-host=scram-sha-256";
        output(cluster.command(programs().join("initdb")).args(flags.split(' ')).args(["--pwfile", &password]));
        cluster.resume();
        cluster
    }

    pub fn address(&self) -> SocketAddr {
        self.port.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        url_of(self.address())
    }

    pub fn sockets(&self) -> &Path {
        self.dir.path()
    }

    pub fn store(&self) -> PostgresStore {
        PostgresStore::registry(&Database::open(&Target::parse(&self.url()).unwrap(), None).unwrap())
    }

    fn own(&self, path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        self.owner.iter().for_each(|[user, group]| chown(path, Some(*user), Some(*group)).unwrap());
    }

    /// Writes a file that the server can read, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.dir.path().join(name);
        fs::write(&path, content).unwrap();
        self.own(&path, 0o600);
        path.to_str().unwrap().into()
    }

    fn command(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(&self.dir).env("PGHOST", self.dir.path()).env("PGPORT", self.address().port().to_string());
        command.envs([("PGUSER", "remit"), ("PGDATABASE", "postgres"), ("PGDATA", "data")]);
        if let Some([user, group]) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    pub fn sql(&self, statement: &str) -> String {
        output(self.command(programs().join("psql")).args(["-XAtc", statement]))
    }

    pub fn resume(&mut self) {
        let mut server = self.command(programs().join("postgres"));
        // No test cuts the power, so nothing needs fsync.
        server.args(["-F", "-h", "127.0.0.1", "-c", "shared_buffers=16MB", "-k"]).arg(self.dir.path());
        self.process = Some(server.stderr(File::create(self.dir.path().join("log")).unwrap()).spawn().unwrap());
        let deadline = Instant::now() + PATIENCE;
        while run(&mut self.command(programs().join("pg_isready")), "").code != Some(0) {
            let is_running = self.process.as_mut().unwrap().try_wait().unwrap().is_none();
            assert!(is_running && Instant::now() < deadline, "{:?}", fs::read_to_string(self.dir.path().join("log")));
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// With no checkpoint, as in a crash.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_child(&process),
                rustix::process::Signal::QUIT,
            );
            process.wait().unwrap();
        }
    }

    /// Of a stopped server.
    pub fn save_copy(&self) {
        output(self.command("cp").args(["-a", "data", "copy"]));
    }

    pub fn restore_copy(&self) {
        let data = self.dir.path().join("data");
        fs::remove_dir_all(&data).and_then(|()| fs::rename(self.dir.path().join("copy"), data)).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}
