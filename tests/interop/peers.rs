//! Outside programs that a test starts, on loopback.

use std::{
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command},
};

use crate::support::eventually;

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A program of one of the Python environments that `.ci/steps/45-envoy-peers` makes.
pub fn peer(environment: &str, program: &str) -> Command {
    let mut command = Command::new(source("target/tools/envoy").join(environment).join("bin").join(program));
    command.env("OTEL_SDK_DISABLED", "true");
    command
}

/// Killed when dropped.
pub struct Running(Child);

impl Running {
    pub async fn envoy(config: &str, port: u16) -> Self {
        let mut envoy = peer("mcp2", "envoy");
        envoy.args(["-c", config, "--concurrency", "1", "--disable-hot-restart", "--log-level", "error"]);
        Self::listening(&mut envoy, port).await
    }

    pub async fn listening(command: &mut Command, port: u16) -> Self {
        let mut running = Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")));
        eventually("a peer listens", async || {
            assert_eq!(running.0.try_wait().unwrap(), None, "{command:?}");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
