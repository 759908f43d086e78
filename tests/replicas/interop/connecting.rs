//! TLS to the database, and its password.

use super::{
    cluster::{Cluster, PASSWORD, SECRET_WORD},
    fleet::{ADMIN_KEY, on, refusal},
};
use crate::support::{Api, Authority, assert_mentions, eventually};

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_used_and_checked_as_sslmode_says() {
    let mut cluster = Cluster::start();
    let url = cluster.url();
    let with = |options: &str| on(&format!("{url}?{options}"));
    assert_mentions(&refusal(with("sslmode=require")), &["TLS"]);

    let authority = Authority::new("database");
    let (certificate, key) = authority.issue();
    cluster.file("data/server.crt", certificate);
    cluster.file("data/server.key", key);
    cluster.file("data/pg_hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n");
    cluster.sql("ALTER SYSTEM SET ssl = on");
    cluster.stop();
    cluster.resume();
    let (right, wrong) =
        (cluster.file("ca.pem", authority.0.pem()), cluster.file("other.pem", Authority::new("other").0.pem()));

    assert_mentions(&refusal(with("sslmode=disable")), &["no encryption"]);
    with(&format!("sslmode=verify-full&sslrootcert={right}")).start();
    with("sslmode=require").start();
    for mode in ["sslmode=verify-full&", "sslmode=require&", ""] {
        assert_mentions(&refusal(with(&format!("{mode}sslrootcert={wrong}"))), &["certificate"]);
    }
    assert_mentions(&refusal(with("sslmode=verify-full")), &["certificate"]);
    let by_other_name = url.replace("127.0.0.1", "localhost");
    assert_mentions(&refusal(on(&format!("{by_other_name}?sslmode=verify-full&sslrootcert={right}"))), &["name"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_password_may_come_three_ways_and_is_never_shown() {
    let mut cluster = Cluster::start();
    let (url, bare) = (cluster.url(), format!("postgres://remit@{}/postgres", cluster.address()));
    let file = cluster.file("secret", format!("{PASSWORD}\n"));
    let launches =
        [on(&url), on(&bare).env("PGPASSWORD", PASSWORD), on(&bare).flags(&["--store-password-file", &file])];
    let replicas = launches.map(|it| it.flags(&["--log-level", "trace"]).env("REMIT_ADMIN_KEY", ADMIN_KEY).start());

    let mut shown = vec![refusal(on(&url.replace("%40", "wrong"))), refusal(on(&format!("{url}_missing")))];
    assert_mentions(&shown.concat(), &["password authentication failed", "postgres_missing"]);
    cluster.stop();
    shown.push(refusal(on(&url)));
    for replica in replicas {
        shown.push(format!("{:?}", Api::new(replica.grpc(), ADMIN_KEY).create_agent("late").await.unwrap_err()));
        eventually("it logs the outage", async || replica.stderr().contains("cannot confirm")).await;
        shown.push(replica.stderr());
    }
    assert_eq!(shown.iter().find(|text| text.contains(SECRET_WORD)), None);
}
