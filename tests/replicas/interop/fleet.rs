//! Three real replicas on one database.

use std::thread;

use serde_json::{Value, json};

use super::{
    cluster::{Cluster, url_of},
    proxy::Proxy,
};
use crate::{
    fixtures::{public_key, text, with},
    policy::{budget, call, policy},
    support::{Api, Launch, Server, eventually},
};

pub const ADMIN_KEY: &str = "an-admin-key-that-the-test-chose";

pub fn on(url: &str) -> Launch {
    Launch::default().flags(&["--store", url, "--workers", "1"])
}

pub fn start_together(replicas: &mut [Server]) {
    thread::scope(|scope| replicas.iter_mut().for_each(|replica| drop(scope.spawn(|| replica.resume()))));
}

/// What a server that must not start says.
pub fn refusal(launch: Launch) -> String {
    let mut server = launch.prepare();
    assert!(!server.try_resume().expect_err("the server does not start").success());
    server.stderr()
}

pub fn bundle() -> Value {
    let mut bundle = policy(&[budget(json!({}))]);
    bundle["agents"][0]["public_key"] = public_key(1).into();
    bundle
}

/// A call that needs no ledger.
pub fn lookup() -> Value {
    call("lookup", json!({}))
}

pub fn lookup_at(revision: u64) -> Value {
    with(lookup(), json!({"min_revision": revision}))
}

/// The replicas are named `a`, `b` and `c`, and have [`bundle`] in force. `c` reaches the database through `proxy`.
pub struct Fleet {
    pub replicas: [Server; 3],
    pub proxy: Proxy,
    pub cluster: Cluster,
}

impl Fleet {
    pub async fn start(flags: &[&str]) -> Self {
        let cluster = Cluster::start();
        let proxy = Proxy::to(cluster.address());
        let mut replicas =
            [("a", cluster.address()), ("b", cluster.address()), ("c", proxy.address)].map(|(name, to)| {
                on(&url_of(to))
                    .flags(&["--replica-name", name])
                    .flags(flags)
                    .env("REMIT_ADMIN_KEY", ADMIN_KEY)
                    .prepare()
            });
        start_together(&mut replicas);
        let fleet = Self { replicas, proxy, cluster };
        fleet.settle(&fleet.apis()[0].apply(bundle()).await).await;
        fleet
    }

    pub fn apis(&self) -> [Api; 3] {
        self.replicas.each_ref().map(|replica| Api::new(replica.grpc(), ADMIN_KEY))
    }

    /// Waits until every replica has this write.
    pub async fn settle(&self, written: &Value) {
        for api in self.apis() {
            eventually("a replica has caught up", async || {
                api.outcome(lookup_at(revision(written))).await != "UNAVAILABLE"
            })
            .await;
        }
    }
}

pub fn revision(reply: &Value) -> u64 {
    reply["revision"].as_u64().unwrap()
}

impl Api {
    pub async fn outcome(&self, request: Value) -> String {
        text(&self.ok("Decide", request).await["code"])
    }

    pub async fn comes_to(&self, request: Value, code: &str) {
        eventually(&format!("{request} is {code}"), async || self.outcome(request.clone()).await == code).await;
    }

    pub async fn revoke_lookup(&self) -> Value {
        self.ok("RevokeTool", json!({"agent": "finance", "tool": "lookup"})).await
    }

    pub async fn create_agent(&self, name: &str) -> Result<Value, tonic::Status> {
        self.call("CreateAgent", json!({"agent": {"name": name}})).await
    }
}
