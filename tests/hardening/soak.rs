//! Decisions, writes and reconnects for a long time: memory, descriptors and disk must level off.
//!
//! `cargo test --release --test hardening soak -- --ignored --nocapture` runs it for 15 minutes. `SOAK_SECONDS`
//! changes that, and `SOAK_BINARY` names a server other than the one that cargo built.

use std::{
    env, fs,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{Api, Launch, Server};

const SAMPLES: u32 = 15;
const AGENTS: u64 = 200;
/// Paced, so that the run also fits beside other work.
const ROUND: Duration = Duration::from_millis(50);
const STATELESS_PER_ROUND: usize = 300;
const STATEFUL_PER_ROUND: usize = 30;

fn bundle() -> Value {
    let on = |tool| json!({"field": "tool.key", "operator": "eq", "value": tool});
    let agent = |number| json!({"name": format!("agent-{number}"), "capabilities": ["thing.do"], "tools": ["read", "pay", "ask"]});
    let tool = |key, marks: &[&str]| json!({"key": key, "required_capability": "thing.do", "marks": marks});
    json!({
        "tools": [tool("read", &[]), tool("pay", &["paid"]), tool("ask", &[])],
        "agents": Vec::from_iter((0..AGENTS).map(agent)),
        "rules": [{"id": "ask", "when": on("ask"), "then": {"decision": "REQUIRE_APPROVAL"}}],
        "limits": [{"id": "budget", "when": on("pay"), "per": ["arguments.to"], "window": "20s", "max": 1000}],
    })
}

/// Each round is a new connection, and everything that it leaves behind is new too.
async fn round(server: &Server, admin: &Api, secret: &str, number: u64) {
    let agent = format!("agent-{}", number % AGENTS);
    let expires_at = (remit::now() + Duration::from_secs(20)).to_string();
    let session =
        admin.ok("CreateSession", json!({"session": {"agent_id": agent, "expires_at": expires_at}})).await["id"].take();
    let when = json!({"field": "context.n", "operator": "matches", "value": format!("{number}-.*"), "optional": true});
    admin
        .ok(
            "PutRule",
            json!({"rule": {"id": format!("rule-{}", number % 20), "when": when, "then": {"decision": "BLOCK"}}}),
        )
        .await;

    let mut stream = Api::new(server.grpc(), secret).stream().await.unwrap();
    let call = |tool| json!({"agent": agent, "tool": tool, "session_id": session, "arguments": {"to": number}});
    for (tool, count, code) in [
        ("read", STATELESS_PER_ROUND, "ALLOWED"),
        ("pay", STATEFUL_PER_ROUND, "ALLOWED"),
        ("ask", 1, "APPROVAL_REQUIRED"),
    ] {
        stream
            .repeat(&call(tool), count)
            .await
            .iter()
            .for_each(|reply| assert_eq!(reply.code().as_str_name(), code, "{reply:?}"));
    }
    // Hangs up with answers unread.
    stream.send(&call("pay"));
}

fn size_of(path: &Path) -> u64 {
    let files = walkdir::WalkDir::new(path).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.map(|file| file.len()).sum()
}

#[tokio::test]
#[ignore = "takes 15 minutes"]
async fn memory_descriptors_and_disk_level_off() {
    let length = Duration::from_secs(env::var("SOAK_SECONDS").map_or(900, |seconds| seconds.parse().unwrap()));
    let launch = Launch {
        shell: env::var("SOAK_BINARY").ok().map(|_| r#"exec "$SOAK_BINARY" "$@""#.into()),
        ..Launch::default()
    };
    let server = launch.flags(&["--decision-log-size", "32MiB", "--approval-lifetime", "20s"]).start();
    let admin = server.admin();
    admin.apply(bundle()).await;
    let secret = admin.with_scopes(&["decide"]).await.secret;

    let (started, mut pace, mut rounds, mut samples) = (Instant::now(), tokio::time::interval(ROUND), 0, Vec::new());
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    println!("seconds rounds [memory KiB, descriptors, ledger KiB, log KiB] store KiB");
    for sample in 1..=SAMPLES {
        while started.elapsed() < length * sample / SAMPLES {
            pace.tick().await;
            round(&server, &admin, &secret, rounds).await;
            rounds += 1;
        }
        let descriptors = fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap().count() as u64;
        let [ledger, log, store] =
            ["ledger", "decisions", "store"].map(|name| size_of(&server.data_dir().join(name)) >> 10);
        samples.push([server.resident_bytes() >> 10, descriptors, ledger, log]);
        // The store is not held to a level: it keeps an audit event for every write, for good.
        println!("{} {rounds} {:?} {store}", started.elapsed().as_secs(), samples.last().unwrap());
    }
    admin.verified().await;
    let peak =
        |third: usize, column: usize| samples.chunks(5).nth(third).unwrap().iter().map(|it| it[column]).max().unwrap();
    for (column, name) in ["memory", "descriptors", "the ledger", "the log"].iter().enumerate() {
        assert!(
            peak(2, column) <= peak(1, column) * 5 / 4,
            "{name} grew from {} to {}",
            peak(1, column),
            peak(2, column)
        );
    }
}
