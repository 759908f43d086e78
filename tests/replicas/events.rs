//! Queries of audit events read about as many events as they return, on any store.

use std::{
    fs,
    ops::{ControlFlow, RangeInclusive},
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use remit::{
    Millis, Result,
    internals::{
        control::{Filter, Index, chain},
        engine::ApiKey,
        model::Item,
        storage::{Build, Commit, Delta, Head, Order, SledStore, Store},
    },
    pb,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    interop::{cluster::Cluster, fleet::on},
    support::{Api, Server, column, eventually},
};

const PAGE: usize = 100;
/// Two whole segments and part of a third.
const EVENTS: u64 = 34_000;
const EPOCH: i64 = 1_700_000_000_000;
/// This one has a time from long before, as from a replica whose clock is wrong.
const OUT_OF_TIME: u64 = 20_001;

fn time(number: u64) -> Millis {
    Millis(if number == OUT_OF_TIME { EPOCH - 5000 } else { EPOCH + number as i64 })
}

/// Mostly changes to a thousand agents, with a change to a rule now and then.
fn event(number: u64) -> pb::AuditEvent {
    let agent = |tools: Vec<String>| {
        let (id, name) = (format!("agt_{}", number % 1000), format!("agent-{}", number % 1000));
        Item::Agent(pb::Agent { id, name, tools, ..Default::default() })
    };
    let rule = |id: String| Item::Rule(pb::Rule { id, ..Default::default() });
    let (action, after) = match number {
        7 => ("rule.create", rule("oldest".into())),
        9 => ("agent.create", agent((0..200).map(|it| format!("many-{it}")).collect())),
        _ if number.is_multiple_of(301) => ("rule.update", rule(format!("rule-{}", number % 2))),
        _ => ("agent.update", agent(vec![format!("tool-{}", number % 499)])),
    };
    let flags = if number.is_multiple_of(5000) { vec!["widens".into()] } else { Vec::new() };
    let after = Some(pb::Resource { item: Some(after) });
    pb::AuditEvent { action: action.into(), after, flags, ..Default::default() }
}

/// Adds events up to the number `last` straight to the store, as every release has stored them.
fn fill(store: &dyn Store, last: u64) {
    let (mut head, actor) = (store.load().unwrap().head, ApiKey::system());
    while head.events < last {
        let known = head;
        head = head.at(head.revision + 1);
        let numbers = head.events + 1..=last.min(head.events + 5000);
        let events = numbers.map(|number| chain::seal(event(number), &actor, time(number), &mut head)).collect();
        let mut commit = Some(Commit { head, events, records: Vec::new() });
        store.write(known, &mut |_| Ok(commit.take())).unwrap();
    }
}

struct Counting<'a>(&'a dyn Store, AtomicUsize);

impl Counting<'_> {
    fn counted(&self, events: Result<Vec<(u64, Vec<u8>)>>) -> Result<Vec<(u64, Vec<u8>)>> {
        events.inspect(|events| _ = self.1.fetch_add(events.len(), Ordering::Relaxed))
    }
}

impl Store for Counting<'_> {
    fn load(&self) -> Result<Delta> {
        self.0.load()
    }

    fn write(&self, known: Head, build: Build<'_>) -> Result<()> {
        self.0.write(known, build)
    }

    fn events(&self, numbers: RangeInclusive<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        self.counted(self.0.events(numbers))
    }

    fn events_among(&self, numbers: &[u64]) -> Result<Vec<(u64, Vec<u8>)>> {
        self.counted(self.0.events_among(numbers))
    }
}

fn update(store: &dyn Store, dir: &Path, last: u64) {
    let index = Index { store, dir };
    index.behind(last).unwrap().into_iter().for_each(|start| index.extend(start, last).unwrap());
    assert_eq!(index.behind(last).unwrap(), [0; 0]);
}

/// The numbers on the first page, and how many events were read for it.
fn page(store: &dyn Store, dir: &Path, query: &Value, last: u64, order: Order) -> (Vec<u64>, usize) {
    let (store, query, mut found) = (Counting(store, 0.into()), parsed(query), Vec::new());
    let searched = Index { store: &store, dir }.find(&Filter::new(&query, &query.agent), 1..=last, order, |event| {
        found.push(event.sequence);
        if found.len() == PAGE { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    searched.unwrap();
    (found, store.1.into_inner())
}

fn parsed(query: &Value) -> pb::AuditQuery {
    let text = |name| query[name].as_str().unwrap_or_default().to_owned();
    let time =
        |name| query[name].as_str().map(|it| Millis(it.parse::<jiff::Timestamp>().unwrap().as_millisecond()).into());
    pb::AuditQuery {
        agent: text("agent"),
        tool: text("tool"),
        actor: text("actor"),
        action: text("action"),
        rule_id: text("rule_id"),
        flag: text("flag"),
        since: time("since"),
        until: time("until"),
        ..Default::default()
    }
}

/// Whether the event with this number is selected, worked out from how [`event`] makes them.
type Selects = Box<dyn Fn(u64) -> bool>;

fn queries(last: u64) -> Vec<(Value, Selects)> {
    let is_rule = |n: u64| n == 7 || n.is_multiple_of(301);
    let at = |number| time(number).to_string();
    vec![
        (json!({}), Box::new(|_| true)),
        (json!({"since": at(last - 2)}), Box::new(move |n| n >= last - 2)),
        (json!({"since": at(last + 1)}), Box::new(|_| false)),
        (json!({"until": at(40)}), Box::new(|n| n < 40 || n == OUT_OF_TIME)),
        (json!({"since": at(16_380), "until": at(16_390)}), Box::new(|n| (16_380..16_390).contains(&n))),
        (json!({"action": "rule,limit"}), Box::new(is_rule)),
        (json!({"action": "rule.create"}), Box::new(|n| n == 7)),
        (json!({"action": "delegation"}), Box::new(|_| false)),
        (json!({"action": "rule,limit", "rule_id": "oldest"}), Box::new(|n| n == 7)),
        (json!({"rule_id": "rule-1"}), Box::new(|n| n.is_multiple_of(301) && n % 2 == 1)),
        (json!({"rule_id": "absent"}), Box::new(|_| false)),
        (json!({"agent": "agent-5"}), Box::new(move |n| n % 1000 == 5 && !is_rule(n))),
        (json!({"tool": "tool-3"}), Box::new(move |n| n % 499 == 3 && !is_rule(n))),
        (json!({"tool": "many-150"}), Box::new(|n| n == 9)),
        (json!({"actor": "absent"}), Box::new(|_| false)),
        (json!({"actor": "system", "action": "agent.update", "rule_id": "rule-0"}), Box::new(|_| false)),
        (json!({"flag": "widens"}), Box::new(|n| n.is_multiple_of(5000))),
    ]
}

fn expected(selects: &Selects, last: u64, order: Order) -> Vec<u64> {
    order.arrange((1..=last).collect()).into_iter().filter(|number| selects(*number)).take(PAGE).collect()
}

pub fn a_page_costs_about_a_page_of_reads(store: &dyn Store) {
    let dir = TempDir::new().unwrap();
    // In steps, so that a file is added to as well as made, and the last events are in none.
    for last in [1000, EVENTS - 30] {
        fill(store, last);
        update(store, dir.path(), last);
    }
    fill(store, EVENTS);
    for (query, selects) in queries(EVENTS) {
        for order in [Order::NewestFirst, Order::OldestFirst] {
            let (found, read) = page(store, dir.path(), &query, EVENTS, order);
            assert_eq!(found, expected(&selects, EVENTS, order), "{query}");
            assert!(read <= found.len() + 70, "{query} read {read} events to find {}", found.len());
        }
    }
}

#[test]
fn on_sled_a_page_costs_about_a_page_of_reads() {
    let dir = TempDir::new().unwrap();
    a_page_costs_about_a_page_of_reads(&SledStore::open(&dir.path().join("store")).unwrap());
}

#[test]
fn a_damaged_or_foreign_index_changes_no_answer_and_is_made_again() {
    const LAST: u64 = 700;
    let root = TempDir::new().unwrap();
    let (store, dir) = (SledStore::open(&root.path().join("store")).unwrap(), root.path().join("index"));
    fill(&store, LAST);
    update(&store, &dir, LAST);
    let path = fs::read_dir(&dir).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&path).unwrap();
    let query = json!({"action": "rule", "actor": "system", "since": time(5).to_string()});
    let found = |store: &dyn Store| page(store, &dir, &query, LAST, Order::NewestFirst);
    for position in (0..whole.len()).step_by(whole.len() / 40) {
        let mut flipped = whole.clone();
        flipped[position] ^= 1;
        for damaged in [&flipped, &whole[..position]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(found(&store).0, [602, 301, 7], "at byte {position}");
        }
    }
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    found(&store);
    update(&store, &dir, LAST);
    assert_eq!(fs::read(&path).unwrap(), whole);

    // Another history of the same length, as after a restore, whose first event the old file knows nothing of.
    let other = SledStore::open(&root.path().join("other")).unwrap();
    let mut head = Head::default().at(1);
    let events = vec![chain::seal(event(7), &ApiKey::system(), time(7), &mut head)];
    let mut commit = Some(Commit { head, events, records: Vec::new() });
    other.write(Head::default(), &mut |_| Ok(commit.take())).unwrap();
    fill(&other, LAST);
    assert_eq!(found(&other).0, [602, 301, 7, 1]);
    update(&other, &dir, LAST);
    assert_eq!(found(&other), (vec![602, 301, 7, 1], 5));
}

#[tokio::test]
async fn a_server_indexes_its_events_and_a_limited_key_still_sees_only_its_own() {
    let server = Server::start();
    let admin = server.admin();
    let agents: Vec<_> = (0..400).map(|number| json!({"name": format!("agent-{number}")})).collect();
    admin.apply(json!({"agents": agents})).await;
    let limited = admin.with_key(json!({"name": "own", "scopes": ["audit:read"], "agents": ["agent-7"]})).await;
    eventually("the events are indexed", async || indexed_files(&server) == 1).await;
    admin.ok("DeleteAgent", json!({"id": "agent-8"})).await;
    let listed = async |api: &Api, query, field| column(&api.all("ListAuditEvents", query).await, field);
    assert_eq!(listed(&admin, json!({"agent": "agent-8"}), "action").await, ["agent.delete", "agent.create"]);
    assert_eq!(listed(&admin, json!({"action": "agent.create", "page_size": 150}), "target").await.len(), 400);
    assert_eq!(listed(&limited, json!({"action": "agent"}), "target").await, ["agent-7"]);
    assert_eq!(listed(&limited, json!({"action": "signing_key"}), "target").await.len(), 2);
}

fn indexed_files(server: &Server) -> u64 {
    let files = fs::read_dir(server.data_dir().join("audit-index")).into_iter().flatten().flatten();
    files.filter(|file| file.path().extension().is_some()).count() as u64
}

/// Prints how long each query takes through gRPC, among 2 million events or `AUDIT_EVENTS`, once `add` has stored them.
async fn measure(mut server: Server, add: impl FnOnce(&Server, u64)) {
    let last = std::env::var("AUDIT_EVENTS").map_or(2_000_000, |count| count.parse().unwrap());
    server.stop().await;
    add(&server, last);
    let started = Instant::now();
    server.resume();
    println!("{last} events: ready in {:?}", started.elapsed());
    while indexed_files(&server) < last >> 14 {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    println!("indexed in {:?}, with {} MiB resident", started.elapsed(), server.resident_bytes() >> 20);
    tokio::time::sleep(Duration::from_secs(2)).await;
    let admin = server.admin();
    admin.ok("ListAgents", json!({})).await;
    for (query, _) in queries(last) {
        let (mut times, mut found) = (Vec::new(), 0);
        for _ in 0..9 {
            let asked = Instant::now();
            let reply = admin.client.admin().list_audit_events(parsed(&query)).await.unwrap();
            times.push(asked.elapsed());
            found = reply.get_ref().items.len();
        }
        let first = times[0];
        times.sort();
        println!("first {first:>8.1?}, median {:>8.1?}, {found:>3} found: {query}", times[4]);
    }
}

#[tokio::test]
#[ignore = "a measurement: cargo test --release --test replicas measure_ -- --ignored --nocapture --test-threads 1"]
async fn measure_queries_on_sled() {
    measure(Server::start(), |server, last| {
        let dir = server.data_dir().join("store");
        fill(&SledStore::open(&dir).unwrap(), last);
        // sled's threads let go of its lock a little after the drop.
        fs::File::open(dir.join("db")).unwrap().lock().unwrap();
    })
    .await;
}

#[tokio::test]
#[ignore = "a measurement, as above, which needs PostgreSQL"]
async fn measure_queries_on_postgres() {
    let cluster = Cluster::start();
    measure(on(&cluster.url()).start(), |_, last| fill(&cluster.store(), last)).await;
}
