//! A server with [`policy`], a gateway's key that asks, and the admin's, which answers.

use serde_json::{Value, json};

use crate::{
    fixtures::text,
    policy::policy,
    support::{Api, Launch, Server, assert_has, column},
};

pub struct Desk {
    pub server: Server,
    pub admin: Api,
    pub gateway: Api,
}

impl Desk {
    pub async fn open(limits: &[Value]) -> Self {
        Self::on(Server::start(), limits).await
    }

    pub async fn with_flags(flags: &[&str]) -> Self {
        Self::on(Launch::default().flags(flags).start(), &[]).await
    }

    pub async fn on(server: Server, limits: &[Value]) -> Self {
        let admin = server.admin();
        admin.apply(policy(limits)).await;
        Self { gateway: admin.with_scopes(&["decide"]).await, admin, server }
    }

    /// Another connection with the gateway's key.
    pub fn connect(&self) -> Api {
        Api::new(self.server.grpc(), &self.gateway.secret)
    }

    pub fn resume(&mut self) {
        self.server.resume();
        (self.admin, self.gateway) = (Api::new(self.server.grpc(), &self.admin.secret), self.connect());
    }

    pub fn crash(&mut self) {
        self.server.kill();
        self.resume();
    }

    pub async fn decide(&self, request: Value) -> Value {
        self.gateway.ok("Decide", request).await
    }

    pub async fn code(&self, request: Value) -> String {
        text(&self.decide(request).await["code"])
    }

    /// The id of the approval that this call must be waiting for.
    pub async fn pending(&self, request: Value) -> String {
        let reply = self.decide(request).await;
        assert_has(&reply, json!({"decision": "REQUIRE_APPROVAL", "code": "APPROVAL_REQUIRED"}));
        text(&reply["approval_id"])
    }

    pub async fn approved(&self, request: Value) -> String {
        let id = self.pending(request).await;
        self.admin.ok("Approve", json!({"id": id})).await;
        id
    }

    /// What each of a limit's budgets holds.
    pub async fn used(&self, limit: &str) -> Vec<Value> {
        column(&self.admin.all("ListLimitUsage", json!({"limit_id": limit})).await, "used")
    }
}
