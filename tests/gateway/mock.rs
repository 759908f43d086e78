//! An MCP server that needs only cargo. It keeps its state in a folder, where a test can change and read it.
//!
//! It lists two tools a page, and its first cursor is empty. A call's arguments say what else to send.

use std::{
    convert::Infallible,
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::LazyLock,
    thread,
};

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

pub const LARGE_BYTES: usize = 16 << 20;

/// As JSON and as an event. All responses share them.
static LARGE_RESULTS: LazyLock<[(&str, Bytes); 2]> = LazyLock::new(|| {
    let result = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"text":"{}"}}}}"#, "x".repeat(LARGE_BYTES));
    [("application/json", result.clone().into()), ("text/event-stream", format!("data: {result}\n\n").into())]
});

#[derive(Clone)]
pub struct Mock(PathBuf);

pub fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}, "x-vendor": [1]})
}

impl Mock {
    pub fn new(dir: &Path) -> Self {
        let mock = Self(dir.into());
        mock.set("tools", json!([tool("read", "Reads."), tool("erase", "Erases."), tool("pay", "Pays.")]));
        mock
    }

    /// Sets `tools`, or one of the quirks `stateless`, `endless`, `sse`, `open`, `closed`, `expired`, `stalled`, `deaf` and `stubborn`.
    pub fn set(&self, name: &str, value: Value) {
        fs::write(self.0.join(name), value.to_string()).unwrap();
    }

    pub fn get(&self, name: &str) -> Value {
        fs::read(self.0.join(name)).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default()
    }

    /// Each message that has reached it, as it came.
    pub fn received(&self) -> Vec<String> {
        fs::read_to_string(self.0.join("received")).unwrap_or_default().lines().map(Into::into).collect()
    }

    pub fn calls(&self) -> Vec<String> {
        self.received().into_iter().filter(|it| it.contains("tools/call")).collect()
    }

    /// This test binary again, as a server over stdio.
    pub fn command(&self) -> Vec<String> {
        let (dir, program) = (format!("MOCK_DIR={}", self.0.display()), env::current_exe().unwrap());
        ["env", &dir, program.to_str().unwrap(), "--ignored", "--exact", "mock::over_stdio"].map(Into::into).into()
    }

    fn answer(&self, text: &str) -> Vec<Value> {
        let mut log = fs::File::options().create(true).append(true).open(self.0.join("received")).unwrap();
        log.write_all(format!("{text}\n").as_bytes()).unwrap();
        let message: Value = serde_json::from_str(text).unwrap();
        let (params, Some(method), Some(id)) = (&message["params"], message["method"].as_str(), message.get("id"))
        else {
            return Vec::new();
        };
        // As a JavaScript server does, it writes 1.0 back as 1.
        let id = id.as_f64().map_or(id.clone(), |id| json!(id as i64));
        let result = match method {
            _ if self.get("stateless") == true && params["_meta"][VERSION].is_null() => {
                return vec![json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32602, "message": "no version"}})];
            }
            "initialize" => json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}),
            "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
            "subscriptions/listen" => {
                let params = json!({"notifications": {}, "_meta": {SUBSCRIPTION: id}});
                return vec![
                    json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params}),
                ];
            }
            "tools/list" => self.page(params["cursor"].as_str()),
            "tools/call" => {
                json!({"content": [{"type": "text", "text": format!("ran {}", params["name"].as_str().unwrap())}]})
            }
            _ => json!({}),
        };
        let mut messages = params["arguments"]["send"].as_array().cloned().unwrap_or_default();
        messages.push(json!({"jsonrpc": "2.0", "id": id, "result": result}));
        messages
    }

    fn wait_while(&self, quirk: &str) {
        while self.get(quirk) == true {
            thread::sleep(std::time::Duration::from_millis(50));
        }
    }

    fn page(&self, cursor: Option<&str>) -> Value {
        self.wait_while("stalled");
        let (tools, page) = (self.get("tools"), cursor.map_or(0, |cursor| cursor.len() + 1));
        let mut pages = tools.as_array().unwrap().chunks(2).skip(page);
        let mut result = json!({"tools": pages.next().unwrap_or_default(), "cacheScope": "public"});
        if self.get("endless") == true {
            result["nextCursor"] = json!("");
        } else if pages.next().is_some() {
            result["nextCursor"] = json!("x".repeat(page));
        }
        result
    }

    /// Serves Streamable HTTP on a thread of its own, and returns the URL.
    pub fn over_http(&self) -> String {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, mock) = (format!("http://{}/mcp", listener.local_addr().unwrap()), self.clone());
        listener.set_nonblocking(true).unwrap();
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                let mock = mock.clone();
                let service = service_fn(move |request| mock.clone().respond(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        };
        thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve));
        url
    }

    async fn respond(self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let status = |status: u16| Ok(Response::builder().status(status).body(Full::default()).unwrap());
        let text = str::from_utf8(&body).unwrap();
        self.set("query", json!(head.uri.query()));
        let authorization = head.headers.get("authorization").map(|it| it.to_str().unwrap());
        self.set("authorization", json!(authorization));
        if head.method != Method::POST {
            return status(405);
        } else if head.headers.keys().any(|name| name.as_str().starts_with("x-remit-")) {
            return status(400);
        } else if self.get("closed") == true
            || (self.get("open") != true && authorization != Some("Bearer upstream-token"))
        {
            return Ok(Response::builder().status(401).body(format!("No entry to {}", head.uri).into()).unwrap());
        } else if self.get("expired") == true
            || !(head.headers.get("mcp-session-id").is_some_and(|id| id == "s1") || text.contains("initialize"))
        {
            return status(404);
        }
        let messages = self.answer(text);
        if text.contains("large result") {
            let (kind, body) = &LARGE_RESULTS[usize::from(self.get("sse") == true)];
            return Ok(Response::builder().header("content-type", *kind).body(body.clone().into()).unwrap());
        }
        let (kind, body) = match messages.last() {
            None => return status(202),
            Some(_) if self.get("sse") == true => {
                let event =
                    |it| format!("event: message\r\ndata: {}\r\n\r\n", format!("{it:#}").replace('\n', "\rdata:"));
                ("text/event-stream", format!("id: 1\ndata:\n\n{}", messages.iter().map(event).collect::<String>()))
            }
            Some(last) => ("application/json", last.to_string()),
        };
        Ok(Response::builder().header("content-type", kind).header("mcp-session-id", "s1").body(body.into()).unwrap())
    }
}

#[test]
#[ignore = "not a test: the server that the others start"]
fn over_stdio() {
    let Some(mock) = env::var_os("MOCK_DIR").map(|dir| Mock(dir.into())) else { return };
    mock.set("variables", env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).collect());
    mock.set("arguments", env::args().collect());
    mock.set("pid", json!(std::process::id()));
    // The test harness has begun a line. What it printed stands for a server that logs to stdout.
    writeln!(io::stdout()).unwrap();
    mock.wait_while("deaf");
    for line in io::stdin().lines() {
        for message in mock.answer(&line.unwrap()) {
            // A text stands for a line that no JSON value would print as.
            writeln!(io::stdout(), "{}", message.as_str().map_or_else(|| message.to_string(), Into::into)).unwrap();
        }
    }
    mock.wait_while("stubborn");
    std::process::exit(0);
}
