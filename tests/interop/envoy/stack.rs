//! Remit, Envoy and the demo server, on loopback.

use std::{fs, path::PathBuf, process::Command};

use super::peers::{Running, free_port, peer, source};
use crate::{
    proxy::MESH_FLAGS,
    support::{Launch, Server, run},
};

pub struct Stack {
    _peers: [Running; 2],
    pub remit: Server,
    port: u16,
}

impl Stack {
    pub async fn start() -> Self {
        let mut remit = Launch::default().flags(&MESH_FLAGS).prepare();
        let certs = remit.data_dir().with_file_name("certs");
        run(Command::new(source("deploy/demo/make-certs")).arg(&certs), "").ok();
        let (certs, policy) = (certs.to_str().unwrap(), source("deploy/demo/policy.yaml"));
        let settings = fs::read_to_string(source("deploy/demo/remit.yaml")).unwrap();
        let settings = remit.file("remit.yaml", settings.replace("/etc/remit/certs", &format!("{certs}/remit")));
        remit.launch = remit.launch.clone().flags(&["--config", &settings, "--bundle", policy.to_str().unwrap()]);
        remit.resume();

        let upstream = free_port();
        let mut server = peer("mcp2", "python");
        server.arg(source("deploy/demo/server.py")).args(["127.0.0.1", &upstream.to_string()]);
        let server = Running::listening(&mut server, upstream).await;

        let (port, mesh) = (free_port(), remit.address("mesh").rsplit_once(':').unwrap().1.parse().unwrap());
        let mut config = fs::read_to_string(source("deploy/envoy.yaml")).unwrap();
        let addresses = [("0.0.0.0", 8443, port), ("remit", 50053, mesh), ("mcp-server", 8000, upstream)];
        for (host, shipped, local) in addresses {
            let address = |host: &str, port: u16| format!("address: {host}, port_value: {port}");
            config = config.replace(&address(host, shipped), &address("127.0.0.1", local));
        }
        assert_eq!(config.matches("port_value").count(), config.matches("address: 127.0.0.1, port_value").count());
        let config = remit.file("envoy.yaml", config.replace("/etc/envoy/certs", &format!("{certs}/envoy")));
        Self { _peers: [Running::envoy(&config, port).await, server], remit, port }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://127.0.0.1:{}{path}", self.port)
    }

    /// The folder with this party's `ca.pem`, `cert.pem` and `key.pem`.
    pub fn certs(&self, party: &str) -> PathBuf {
        self.remit.data_dir().with_file_name("certs").join(party)
    }

    pub fn post(&self, party: &str, path: &str, body: &str) -> (String, String) {
        self.curl(party, path, &["--data-binary", "@-"], body)
    }

    /// The response's status and body.
    pub fn curl(&self, party: &str, path: &str, flags: &[&str], body: &str) -> (String, String) {
        let mut curl = Command::new("curl");
        curl.current_dir(self.certs(party)).args(["--cacert", "ca.pem", "--cert", "cert.pem", "--key", "key.pem"]);
        curl.args(["-sS", "--noproxy", "*", "-m", "60", "-w", "\n%{http_code}"]).args(flags).arg(self.url(path));
        let output = run(&mut curl, body).stdout;
        let (body, status) = output.rsplit_once('\n').unwrap();
        (status.into(), body.into())
    }
}
