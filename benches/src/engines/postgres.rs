//! A private PostgreSQL cluster on loopback, with fsync on. It shares the driver's core.

use std::{
    env, fs,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::Serialize;
use tempfile::TempDir;

use super::remit::Installed;
use crate::{
    Bench,
    process::{Server, free_address, output_of},
};

pub const MISSING: &str = "no folder on the PATH or under /usr/lib/postgresql has initdb, postgres and psql";
const NOBODY: u32 = 65_534;
const SETTINGS: [&str; 3] =
    ["listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_preload_libraries=pg_stat_statements"];

/// The folder of PostgreSQL's programs.
pub fn programs() -> Option<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(debian)
        .find(|dir| ["initdb", "postgres", "psql"].iter().all(|program| dir.join(program).exists()))
}

pub struct Postgres {
    pub server: Server,
    url: String,
    programs: PathBuf,
    dir: TempDir,
}

impl Postgres {
    pub fn start(bench: &Bench<'_>) -> Result<Self> {
        let programs = programs().context(MISSING)?;
        // PostgreSQL refuses to run as root, and another user may have no way into the scratch folder.
        // SAFETY: the call has no arguments, and cannot fail.
        let user = (unsafe { libc::geteuid() } == 0).then_some(NOBODY);
        let dir =
            if user.is_some() { TempDir::with_prefix_in("bench-", "/var/tmp")? } else { bench.temporary_dir()? };
        chown(dir.path(), user, user)?;
        let command = |program: &str| {
            let mut command = bench.beside_driver().command(&programs.join(program), dir.path());
            if let Some(user) = user {
                command.uid(user).gid(user);
            }
            command.args(["-D", "cluster"]);
            command
        };
        output_of(command("initdb").args(["--username=remit", "--auth=trust", "--encoding=UTF8", "--no-sync"]))?;
        let (address, mut postgres) = (free_address()?, command("postgres"));
        postgres.args(["-p", &address.port().to_string()]).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let mut server = Server::spawn(&mut postgres)?;
        server.wait_for(|output| output.find("ready to accept connections"))?;
        let started = Self { server, url: format!("postgres://remit@{address}/postgres"), programs, dir };
        started.ask(bench, "CREATE EXTENSION pg_stat_statements")?;
        Ok(started)
    }

    /// Data directories for servers that share this store, which then holds `bundle`.
    pub async fn replicas(&self, bench: &Bench<'_>, bundle: &impl Serialize, count: usize) -> Result<Vec<Installed>> {
        let mut replicas = vec![Installed::holding(bench, bundle, &["--store", &self.url]).await?];
        while replicas.len() < count {
            replicas.push(replicas[0].replica(bench)?);
        }
        Ok(replicas)
    }

    /// How many statements have run so far, other than those that ask this.
    pub fn statements(&self, bench: &Bench<'_>) -> Result<f64> {
        let sql = "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'";
        Ok(self.ask(bench, sql)?.trim().parse()?)
    }

    fn ask(&self, bench: &Bench<'_>, sql: &str) -> Result<String> {
        let mut psql = bench.beside_driver().command(&self.programs.join("psql"), self.dir.path());
        output_of(psql.args(["--no-psqlrc", "--tuples-only", "--command", sql, &self.url]))
    }
}
