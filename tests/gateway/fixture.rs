//! A Remit that knows the mock as `crm`, and a client of the gateway.

use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use crate::{
    mock::Mock,
    support::{Launch, Run, Server, column, eventually, in_time, run},
};

pub struct Fixture {
    pub server: Server,
    pub mock: Mock,
    pub dir: TempDir,
}

impl Fixture {
    /// The agent `bot` exists, and no MCP server does.
    pub async fn empty(launch: Launch) -> Self {
        let (server, dir) = (launch.start(), TempDir::new().unwrap());
        server.admin().apply(json!({"agents": [{"name": "bot"}]})).await;
        Self { server, mock: Mock::new(dir.path()), dir }
    }

    /// `bot` may call `read` and `pay`, but not `erase`.
    pub async fn new() -> Self {
        let fixture = Self::empty(Launch::default()).await;
        fixture.add("crm").ok();
        fixture.cli("mcp approve crm --agent bot --tool read pay").ok();
        fixture
    }

    pub fn cli(&self, words: &str) -> Run {
        self.server.cli(&words.split(' ').collect::<Vec<_>>())
    }

    pub fn add(&self, name: &str) -> Run {
        let command = self.mock.command();
        self.server
            .cli(&["mcp", "add", name, "--"].into_iter().chain(command.iter().map(|it| &**it)).collect::<Vec<_>>())
    }

    /// The gateway's command, with a key that can only decide.
    pub async fn gateway(&self, flags: &[&str]) -> Command {
        let mut command = Command::from(self.server.cli_command(&["gateway", "--agent", "bot", "--server", "crm"]));
        let key = self.server.admin().with_scopes(&["decide"]).await.secret;
        command.args(flags).env("REMIT_API_KEY", key).env("XDG_STATE_HOME", self.dir.path()).kill_on_drop(true);
        command
    }

    /// Runs a command with a key that can only decide.
    pub async fn narrow_cli(&self, words: &str) -> Run {
        let key = self.server.admin().with_scopes(&["decide"]).await.secret;
        run(self.server.cli_command(&words.split(' ').collect::<Vec<_>>()).env("REMIT_API_KEY", key), "")
    }

    /// A client that has said nothing yet.
    pub async fn spawn(&self, flags: &[&str]) -> Client {
        self.client_of(&mut self.gateway(flags).await)
    }

    pub fn client_of(&self, command: &mut Command) -> Client {
        command.arg("--").args(self.mock.command()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut gateway = command.spawn().unwrap();
        let (stdin, stdout) = (gateway.stdin.take(), BufReader::new(gateway.stdout.take().unwrap()).lines());
        Client { gateway, stdin, stdout }
    }

    pub async fn connect(&self, flags: &[&str]) -> Client {
        let mut client = self.spawn(flags).await;
        let greeting = client.ask(request(0, "initialize", json!({}))).await;
        assert_eq!(greeting["result"]["capabilities"]["tools"]["listChanged"], true, "{greeting}");
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        client.ping().await;
        client
    }

    /// Waits until the decision log has a refusal with this in its reason.
    pub async fn logged_refusal(&self, part: &str) {
        let admin = self.server.admin();
        eventually(part, async || {
            let reasons = column(&admin.all("ListDecisions", json!({"code": "INVALID_REQUEST"})).await, "reason");
            reasons.iter().any(|reason| reason.as_str().unwrap().contains(part))
        })
        .await;
    }
}

pub fn request(id: u32, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn call(id: u32, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// Remit's code if it denied the call, and otherwise what the mock said.
#[track_caller]
pub fn outcome(response: &Value) -> &str {
    let (result, error) = (&response["result"], &response["error"]);
    let places = [&result["_meta"]["remit"]["code"], &error["data"]["code"], &result["content"][0]["text"]];
    places.into_iter().find_map(Value::as_str).unwrap_or_else(|| panic!("no outcome in {response}"))
}

pub struct Client {
    pub gateway: Child,
    pub stdin: Option<ChildStdin>,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Client {
    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        in_time("a write", self.stdin.as_mut().unwrap().write_all(&[bytes, b"\n"].concat())).await.unwrap();
    }

    pub async fn send(&mut self, message: impl ToString) {
        self.send_bytes(message.to_string().as_bytes()).await;
    }

    pub async fn next(&mut self) -> Value {
        let line = in_time("a message", self.stdout.next_line()).await.unwrap();
        serde_json::from_str(&line.expect("the gateway is running")).unwrap()
    }

    /// The next response, past any notifications.
    pub async fn response(&mut self) -> Value {
        loop {
            let message = self.next().await;
            if message.get("id").is_some() {
                return message;
            }
        }
    }

    pub async fn ask(&mut self, message: impl ToString) -> Value {
        self.send(message).await;
        self.response().await
    }

    pub async fn call(&mut self, tool: &str) -> String {
        outcome(&self.ask(call(1, tool, json!({}))).await).into()
    }

    /// Once this is answered, the server has got all that it will of earlier messages that were not held.
    pub async fn ping(&mut self) {
        assert_eq!(self.ask(request(999, "ping", json!({}))).await, json!({"jsonrpc": "2.0", "id": 999, "result": {}}));
    }

    /// The names on every page.
    pub async fn tools(&mut self) -> Vec<Value> {
        let (mut names, mut params) = (Vec::new(), json!({}));
        loop {
            let page = self.ask(request(1, "tools/list", params)).await["result"].take();
            assert_eq!(page["cacheScope"], "private");
            names.extend(column(&page["tools"], "name"));
            let Some(cursor) = page.get("nextCursor") else { return names };
            params = json!({"cursor": cursor});
        }
    }
}
