//! An MCP server over stdio that does nothing, and a client for it.

use std::{
    io::{self, Write},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout},
};

use crate::process::resident_mib;

/// With this as its first argument, the harness is that server.
pub const MOCK: &str = "--mock-mcp-server";
pub const TOOL: &str = "record";
pub const DONE: &str = "Recorded.";
const VERSION: &str = "2025-06-18";
const HANG_LIMIT: Duration = Duration::from_secs(60);

pub fn serve_mock() -> Result<()> {
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let Some(id) = request.get("id") else { continue };
        let (name, content) = match request["method"].as_str().unwrap_or_default() {
            "initialize" => {
                let about = json!({"name": "mock", "version": "1"});
                ("result", json!({"protocolVersion": VERSION, "capabilities": {"tools": {}}, "serverInfo": about}))
            }
            "tools/list" => ("result", json!({"tools": [{"name": TOOL, "inputSchema": {"type": "object"}}]})),
            "tools/call" => ("result", json!({"content": [{"type": "text", "text": DONE}]})),
            _ => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        io::stdout().write_all(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, name: content})).as_bytes())?;
    }
    Ok(())
}

/// Its server is killed when it is dropped.
pub struct Client {
    server: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    asked: u64,
}

impl Client {
    pub async fn start(command: Command) -> Result<Self> {
        let mut command = tokio::process::Command::from(command);
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (input, output) = server.stdin.take().zip(server.stdout.take()).context("the server has no pipes")?;
        let mut client = Self { server, input, output: BufReader::new(output).lines(), asked: 0 };
        let about = json!({"name": "bench", "version": "1"});
        client.ask("initialize", &json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": about})).await?;
        client.input.write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n").await?;
        client.ask("tools/list", &json!({})).await?;
        Ok(client)
    }

    /// The reply, and how long it took.
    pub async fn ask(&mut self, method: &str, params: &Value) -> Result<(Value, Duration)> {
        self.asked += 1;
        let line = format!("{}\n", json!({"jsonrpc": "2.0", "id": self.asked, "method": method, "params": params}));
        let started = Instant::now();
        self.input.write_all(line.as_bytes()).await?;
        loop {
            let line = tokio::time::timeout(HANG_LIMIT, self.output.next_line()).await.context("no answer")??;
            let time = started.elapsed();
            let message: Value = serde_json::from_str(&line.context("the MCP server has ended")?)?;
            if message["id"] == self.asked {
                return Ok((message, time));
            }
        }
    }

    pub fn server_resident_mib(&self) -> Result<f64> {
        resident_mib(self.server.id().context("the MCP server has ended")?)
    }
}
