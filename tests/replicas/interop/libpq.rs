//! Remit and `psql`, given the same URL and environment, reach the same server in the same way, or both fail.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, path::Path, process::Command};

use tempfile::TempDir;

use super::{
    cluster::{Cluster, PASSWORD, programs},
    fleet::{ADMIN_KEY, on, refusal},
};
use crate::support::{Api, assert_mentions, eventually, run};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Refused,
    Plain,
    Tls,
}

use Way::{Plain, Refused, Tls};

/// A home folder for both clients, which also holds the certificates.
struct Bench {
    cluster: Cluster,
    home: TempDir,
}

impl Bench {
    fn new() -> Self {
        Self { cluster: Cluster::start(), home: TempDir::new().unwrap() }
    }

    /// Fills in `LOGIN`, `HERE` (the cluster's address), `PORT`, `SOCKETS` and `~`.
    fn expand(&self, text: &str) -> String {
        let address = self.cluster.address();
        text.replace("LOGIN", "remit:hunter2%40%2F%25")
            .replace("HERE", &address.to_string())
            .replace("PORT", &address.port().to_string())
            .replace("SOCKETS", self.cluster.sockets().to_str().unwrap())
            .replace('~', self.home.path().to_str().unwrap())
    }

    fn write(&self, name: &str, content: &str, mode: u32) {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.expand(content)).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Each case is a URL less its scheme, after any `NAME=value` words of the environment.
    fn compare(&self, cases: &[(&str, Way)]) {
        let mut faults = Vec::new();
        for &(case, expected) in cases {
            let expanded = self.expand(&format!("HOME=~ {case}"));
            let (variables, rest) = expanded.rsplit_once(' ').unwrap();
            let variables: Vec<_> = variables.split(' ').map(|it| it.split_once('=').unwrap()).collect();
            let url = format!("postgresql://{rest}");
            let (psql, remit) = (self.psql(&url, &variables), self.remit(&url, &variables));
            if (psql.0, remit.0) != (expected, expected) {
                faults.push(format!("{case}: expected {expected:?}; psql {psql:?}; Remit {remit:?}"));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    fn psql(&self, url: &str, variables: &[(&str, &str)]) -> (Way, String) {
        let mut command = Command::new(programs().join("psql"));
        command.env_clear().envs(variables.iter().copied());
        let ran =
            run(command.args(["-XAtw", url, "-c", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"]), "");
        (way(&ran.stdout), ran.stderr)
    }

    fn remit(&self, url: &str, variables: &[(&str, &str)]) -> (Way, String) {
        let launch = variables.iter().fold(on(url), |launch, (name, value)| launch.env(name, value));
        let mut server = launch.env("REMIT_ADMIN_KEY", ADMIN_KEY).prepare();
        if server.try_resume().is_err() {
            return (Refused, server.stderr());
        }
        let newest = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                      WHERE application_name = 'remit' ORDER BY backend_start DESC LIMIT 1";
        (way(&self.cluster.sql(newest)), String::new())
    }

    fn openssl(&self, arguments: &str) {
        run(Command::new("openssl").current_dir(&self.home).args(arguments.split(' ')), "").ok();
    }

    /// `NAME.crt` and `NAME.key`, as in PostgreSQL's manual: `req -x509` marks the certificate as an authority.
    fn self_signed(&self, name: &str, common_name: &str) {
        self.openssl(&format!("req -new -x509 -nodes -out {name}.crt -keyout {name}.key -subj /CN={common_name}"));
    }

    /// With no `extensions`, OpenSSL before 3.2 makes a certificate of version 1.
    fn signed(&self, name: &str, common_name: &str, issuer: &str, extensions: &str, days: i32) {
        self.openssl(&format!("req -new -nodes -out {name}.csr -keyout {name}.key -subj /CN={common_name}"));
        self.write("extensions", extensions, 0o600);
        let extend = if extensions.is_empty() { "" } else { " -extfile extensions" };
        let by = format!("-CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial");
        self.openssl(&format!("x509 -req -in {name}.csr -days {days} {by} -out {name}.crt{extend}"));
    }

    /// Restarts the server with the certificate `name`, and this rule for logins over TCP.
    fn serve(&mut self, name: &str, connections: &str, method: &str) {
        for (from, to) in [(name, "server.crt"), (name, "server.key"), ("root", "root.crt")] {
            let from = self.home.path().join(from).with_extension(Path::new(to).extension().unwrap());
            self.cluster.file(&format!("data/{to}"), fs::read(from).unwrap());
        }
        self.cluster
            .file("data/pg_hba.conf", format!("local all all trust\n{connections} all all 127.0.0.1/32 {method}\n"));
        self.cluster.file("data/postgresql.auto.conf", "ssl = on\nssl_ca_file = 'root.crt'\n");
        self.cluster.stop();
        self.cluster.resume();
    }
}

fn way(ssl: &str) -> Way {
    match ssl.trim() {
        "t" => Tls,
        "f" => Plain,
        _ => Refused,
    }
}

const SCRAM: &str = "scram-sha-256";

#[test]
#[ignore = "needs PostgreSQL"]
fn urls_variables_and_password_files() {
    let bench = Bench::new();
    bench.write("pass", "# comment\r\nother:*:*:*:wrong\r\n127.0.0.1:PORT:*:remit:hunter2@/%\r\n", 0o600);
    bench.write("open-pass", "*:*:*:*:hunter2@/%\n", 0o644);
    bench.write(
        "services",
        "[other]\nport=1\n\n[shop]\n# comment\nhost=127.0.0.1\nport=PORT\ndbname=postgres\n",
        0o600,
    );
    bench.compare(&[
        ("LOGIN@HERE/postgres", Plain),
        ("remit:wrong@HERE/postgres", Refused),
        ("remit:wrong@HERE/postgres?password=hunter2@%2F%25", Plain),
        ("LOGIN@HERE/absent?dbname=absent&dbname=postgres", Plain),
        ("LOGIN@absent.invalid:PORT/postgres?host=127.0.0.1", Plain),
        ("LOGIN@absent.invalid:PORT/postgres?hostaddr=127.0.0.1", Plain),
        ("LOGIN@:PORT/postgres?hostaddr=127.0.0.1", Plain),
        ("/postgres?host=SOCKETS&port=PORT&user=remit&sslmode=verify-full", Plain),
        ("LOGIN@HERE/postgres?sslmode=disable&sslmode=require", Refused),
        ("LOGIN@HERE/postgres?sslmode=require&sslmode=disable", Plain),
        ("LOGIN@HERE/postgres?ssl%6Dode=%72equire", Refused),
        ("LOGIN@HERE/postgres?ssl=true", Refused),
        ("LOGIN@HERE/postgres?channel_binding=require", Refused),
        ("LOGIN@HERE/postgres?unknown=1", Refused),
        ("LOGIN@HERE/postgres?keepalives_count=3&tcp_user_timeout=9000&client_encoding=UTF8&gssencmode=disable", Plain),
        ("LOGIN@HERE/postgres?target_session_attrs=primary&fallback_application_name=remit&sslcompression=0", Plain),
        ("PGSSLMODE=require LOGIN@HERE/postgres", Refused),
        ("PGSSLMODE=require LOGIN@HERE/postgres?sslmode=disable", Plain),
        ("PGHOST=127.0.0.1 PGUSER=remit PGPASSWORD=hunter2@/% PGDATABASE=postgres :PORT", Plain),
        ("remit@HERE/postgres?passfile=~/pass", Plain),
        ("PGPASSFILE=~/open-pass remit@HERE/postgres", Refused),
        ("PGSERVICEFILE=~/services LOGIN@?service=shop", Plain),
        ("PGSERVICEFILE=~/services LOGIN@HERE/postgres?service=absent", Refused),
    ]);
    bench.write(".pgpass", "*:*:*:*:hunter2@/%", 0o600);
    bench.compare(&[("remit@HERE/postgres", Plain)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_hangs_is_down_or_is_read_only_is_passed_over() {
    let (bench, mut other) = (Bench::new(), Cluster::start());
    let hung = TcpListener::bind("127.0.0.1:0").unwrap();
    let behind = |first, options| format!("LOGIN@{first},HERE/postgres?{options}");
    bench.compare(&[(&behind(hung.local_addr().unwrap(), "connect_timeout=2"), Plain)]);
    // Here psql would wait for ever.
    on(&bench.expand(&format!("postgres://{}", behind(hung.local_addr().unwrap(), "")))).start();

    other.sql("ALTER ROLE remit SET default_transaction_read_only = on");
    bench.compare(&[(&behind(other.address(), "target_session_attrs=read-write"), Plain)]);
    other.sql("BEGIN READ WRITE; ALTER ROLE remit PASSWORD 'other'; COMMIT");
    bench.compare(&[(&behind(other.address(), ""), Refused)]);
    other.stop();
    bench.compare(&[(&behind(other.address(), ""), Plain)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn modes_and_servers_certificates() {
    let mut bench = Bench::new();
    bench.self_signed("root", "root.test");
    // The same name with another key, so that only the signature tells them apart.
    bench.self_signed("wrong", "root.test");
    bench.self_signed("own", "localhost");
    bench.signed("old", "localhost", "root", "", 30);
    bench.signed("expired", "localhost", "root", "", -1);
    bench.signed("named", "localhost", "root", "subjectAltName=DNS:db.test", 30);
    bench.signed("by-leaf", "localhost", "named", "", 30);
    let at = |host: &str, options: &str| format!("LOGIN@{host}:PORT/postgres?hostaddr=127.0.0.1&{options}");

    bench.serve("old", "host", SCRAM);
    bench.compare(&[
        (&at("localhost", ""), Tls),
        (&at("localhost", "sslmode=allow"), Plain),
        (&at("localhost", "sslmode=disable&sslmode=require"), Tls),
        (&at("localhost", "sslmode=require&channel_binding=require"), Tls),
        (&at("localhost", "sslmode=require&ssl_max_protocol_version=TLSv1.2"), Tls),
        (&at("localhost", "sslmode=require&sslrootcert=~/wrong.crt"), Refused),
        (&at("localhost", "sslmode=prefer&sslrootcert=~/wrong.crt"), Plain),
        (&at("localhost", "sslmode=verify-full"), Refused),
        (&at("localhost", "sslmode=verify-full&sslrootcert=~/root.crt"), Tls),
        (&at("db.test", "sslmode=verify-full&sslrootcert=~/root.crt"), Refused),
        (&at("db.test", "sslmode=verify-ca&sslrootcert=~/root.crt"), Tls),
        (&at("db.test", "sslmode=require&sslrootcert=~/root.crt"), Tls),
    ]);
    bench.serve("own", "hostssl", SCRAM);
    bench.compare(&[
        (&at("localhost", "sslmode=allow"), Tls),
        (&at("localhost", "sslmode=verify-full&sslrootcert=~/own.crt"), Tls),
        (&at("db.test", "sslmode=verify-full&sslrootcert=~/own.crt"), Refused),
        (&at("localhost", "sslmode=verify-ca&sslrootcert=~/root.crt"), Refused),
    ]);
    bench.serve("expired", "hostssl", SCRAM);
    bench.compare(&[(&at("localhost", "sslmode=verify-ca&sslrootcert=~/root.crt"), Refused)]);
    bench.serve("by-leaf", "hostssl", SCRAM);
    bench.compare(&[(&at("localhost", "sslmode=verify-ca&sslrootcert=~/named.crt"), Refused)]);
    bench.serve("named", "hostnossl", SCRAM);
    bench.compare(&[(&at("localhost", "sslmode=prefer"), Plain)]);
    bench.serve("named", "hostssl", SCRAM);
    bench.write(".postgresql/root.crt", &fs::read_to_string(bench.home.path().join("root.crt")).unwrap(), 0o600);
    bench.compare(&[(&at("db.test", "sslmode=verify-full"), Tls), (&at("localhost", "sslmode=verify-full"), Refused)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn clients_certificates() {
    let mut bench = Bench::new();
    bench.self_signed("root", "root.test");
    bench.signed("client", "remit", "root", "", 30);
    bench.write("open.key", &fs::read_to_string(bench.home.path().join("client.key")).unwrap(), 0o644);
    bench.serve("root", "hostssl", "cert");
    bench.compare(&[
        ("remit@HERE/postgres?sslmode=require", Refused),
        ("remit@HERE/postgres?sslmode=require&sslcert=~/client.crt&sslkey=~/client.key", Tls),
        ("PGSSLCERT=~/client.crt PGSSLKEY=~/client.key remit@HERE/postgres", Tls),
        ("remit@HERE/postgres?sslmode=require&sslcert=~/client.crt&sslkey=~/root.key", Refused),
        ("remit@HERE/postgres?sslmode=require&sslcert=~/client.crt&sslkey=~/open.key", Refused),
    ]);
    // libpq would go on unverified.
    let mistyped = bench.expand("postgres://remit@HERE/postgres?sslmode=require&sslrootcert=~/absent.crt");
    assert_mentions(&refusal(on(&mistyped)), &["sslrootcert"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replaced_password_file_serves_the_next_connection() {
    let cluster = Cluster::start();
    let (url, file) = (format!("postgres://remit@{}/postgres", cluster.address()), cluster.file("secret", PASSWORD));
    let server = on(&url).flags(&["--store-password-file", &file]).env("REMIT_ADMIN_KEY", ADMIN_KEY).start();
    cluster.sql("ALTER ROLE remit PASSWORD 'rotated'");
    cluster.file("secret", "rotated\n");
    cluster.sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'remit'");
    let api = Api::new(server.grpc(), ADMIN_KEY);
    eventually("it writes again", async || api.create_agent("late").await.is_ok()).await;
}
