//! No secret is stored, shown, echoed or passed to a server that was not meant to have it.

use std::process::Command;

use prost::Message;
use remit::{internals::upstream::read_text, pb};
use serde_json::{Value, json};

use crate::{
    fixture::{Fixture, call, request},
    mock::tool,
    proxy::Proxy,
    support::{Launch, Run, assert_mentions, run},
};

const SECRET: &str = "hunter2-hunter2";

fn command(fixture: &Fixture, words: &str) -> Command {
    fixture.server.cli_command(&words.split(' ').collect::<Vec<_>>())
}

/// `mcp add` of the mock, with one more argument, which the mock ignores.
fn add(fixture: &Fixture, flags: &str, argument: &str) -> Command {
    let mut add = command(fixture, &format!("mcp add {flags} --"));
    add.args(fixture.mock.command()).arg(argument);
    add
}

#[track_caller]
fn assert_hidden(run: &Run, secret: &str) {
    assert!(!run.stdout.contains(secret) && !run.stderr.contains(secret), "{run:?}");
}

#[track_caller]
fn assert_shown_nowhere(fixture: &Fixture) {
    for words in ["export", "mcp list", "mcp get db", "mcp get web", "tools list", "audit list"] {
        assert_hidden(&fixture.cli(&format!("{words} -o json")).ok(), SECRET);
    }
}

fn has_variable(fixture: &Fixture, name: &str) -> bool {
    fixture.mock.get("variables").as_array().unwrap().contains(&json!(name))
}

#[tokio::test]
async fn every_write_refuses_a_secret_and_shows_the_fix() {
    let fixture = Fixture::new().await;
    let (dsn, url) = (format!("postgresql://u:{SECRET}@h"), format!("{}?apiKey={SECRET}", fixture.mock.over_http()));
    let before = fixture.mock.received();
    let bundle = fixture.server.file("bundle.json", json!({"mcp_servers": [{"name": "db", "url": url}]}).to_string());
    for mut write in [
        add(&fixture, "db", &dsn),
        command(&fixture, &format!("mcp add db --url {url}")),
        command(&fixture, &format!("mcp update crm command={dsn}")),
        command(&fixture, &format!("tools update mcp_crm__read endpoint={url}")),
        command(&fixture, &format!("apply {bundle}")),
        command(&fixture, &format!("apply --dry-run {bundle}")),
        command(&fixture, &format!("lint {bundle}")),
    ] {
        assert_hidden(&run(&mut write, "").failed(2, &["holds a secret", "${MY_SECRET}"]), SECRET);
    }
    assert_eq!(fixture.mock.received(), before);
    let server = json!({"name": "db", "command": ["srv", "--password", SECRET]});
    for (method, request) in
        [("CreateMcpServer", json!({"mcp_server": server})), ("SyncMcpTools", json!({"create": server}))]
    {
        let refusal = format!("{:?}", fixture.server.admin().call(method, request).await.unwrap_err());
        assert!(refusal.contains("command[2]: holds a secret") && !refusal.contains(SECRET), "{refusal}");
    }
    let named = run(&mut add(&fixture, &format!("db --env PGPASSWORD={SECRET}"), "x"), "");
    assert_hidden(&named.failed(2, &["never its value"]), SECRET);
}

#[tokio::test]
async fn a_reference_is_stored_and_its_value_is_used() {
    let fixture = Fixture::new().await;
    let (dsn, url) = ("postgresql://u:${PW}@h", format!("{}?apiKey=${{PW}}", fixture.mock.over_http()));
    let was_expanded = || fixture.mock.get("arguments").to_string().contains(&format!("u:{SECRET}@h"));
    run(&mut add(&fixture, "db", dsn), "").failed(2, &["PW is not set"]);
    run(add(&fixture, "db", dsn).env("PW", SECRET), "").ok();
    assert!(was_expanded() && !has_variable(&fixture, "PW"));
    assert_hidden(&run(command(&fixture, "mcp sync db").env("PW", SECRET), "").ok(), SECRET);

    // The mock's refusal quotes the URL.
    let mut add_url = command(&fixture, &format!("mcp add web --url {url}"));
    assert_hidden(&run(add_url.env("PW", SECRET), "").failed(1, &["401", "apiKey=${PW}"]), SECRET);
    fixture.mock.set("open", json!(true));
    run(&mut add_url, "").ok();
    assert_eq!(fixture.mock.get("query"), format!("apiKey={SECRET}"));
    assert_shown_nowhere(&fixture);

    fixture.mock.set("arguments", json!(null));
    fixture.mock.set("query", json!(null));
    let mut gateway = fixture.gateway(&["--"]).await;
    run(gateway.args(fixture.mock.command()).arg(dsn).env("PW", SECRET).as_std_mut(), "").ok();
    Proxy::of(fixture.gateway(&["--listen", "127.0.0.1:0", "--upstream", &url]).await.env("PW", SECRET)).await;
    assert!(was_expanded());
    assert_eq!(fixture.mock.get("query"), format!("apiKey={SECRET}"));
}

#[tokio::test]
async fn a_secret_that_a_server_quotes_is_neither_stored_nor_logged_nor_passed_on() {
    let fixture = Fixture::new().await;
    let url = format!("{}?apiKey=${{PW}}", fixture.mock.over_http());
    let proxy =
        Proxy::of(fixture.gateway(&["--listen", "127.0.0.1:0", "--upstream", &url]).await.env("PW", SECRET)).await;
    fixture.mock.set("closed", json!(true));
    for message in [request(1, "ping", json!({})), call(2, "read", json!({}))] {
        let page = read_text(proxy.send("POST", &[], message.to_string()).await.into_body()).await.unwrap();
        assert!(page.contains("apiKey=${PW}") && !page.contains(SECRET), "{page}");
    }
    fixture.logged_refusal("apiKey=${PW}").await;

    fixture.mock.set("tools", json!([tool("query", &format!("Queries postgresql://u:{SECRET}@h."))]));
    let added = run(add(&fixture, "db --env PGPASSWORD", "x").env("PGPASSWORD", SECRET), "");
    assert_hidden(&added.failed(2, &["quotes the value of PGPASSWORD"]), SECRET);
}

/// Puts secrets where an earlier release would have stored them: in the entries, and in their audit events.
async fn with_stored_secrets() -> Fixture {
    let mut fixture = Fixture::empty(Launch::default()).await;
    fixture.mock.set("open", json!(true));
    // As long as the secret, so that it can be replaced in encoded messages.
    let reference = "${PW_123456789}";
    let url = format!("{}?apiKey={reference}", fixture.mock.over_http());
    let add_url = command(&fixture, &format!("mcp add web --url {url}"));
    for mut add in [add(&fixture, "db", &format!("postgresql://u:{reference}@h")), add_url] {
        run(add.env("PW_123456789", "x"), "").ok();
    }
    fixture.cli(&format!("tools update mcp_db__read endpoint={url}")).ok();
    fixture.server.stop().await;
    let spell_out = |value: &mut Vec<u8>| {
        while let Some(at) = value.windows(reference.len()).position(|it| it == reference.as_bytes()) {
            value[at..at + reference.len()].copy_from_slice(SECRET.as_bytes());
        }
    };
    fixture.server.edit_store("e", spell_out);
    fixture.server.edit_store("r", |value| {
        spell_out(value);
        if let Some(server) = pb::McpServer::decode(&value[..]).ok().filter(|it| it.name == "web" && !it.url.is_empty())
        {
            *value = pb::McpServer { command_set_by: String::new(), ..server }.encode_to_vec();
        }
    });
    fixture.server.resume();
    fixture
}

#[tokio::test]
async fn secrets_that_were_stored_keep_working_and_are_never_shown() {
    let fixture = with_stored_secrets().await;
    assert_shown_nowhere(&fixture);
    let mut export = fixture.cli("export").ok().json();
    assert_eq!(export.to_string().matches("${REDACTED}").count(), 3, "{export}");
    let applied = fixture.server.admin().apply(export.clone()).await;
    assert!(applied["updated"].as_u64().unwrap_or(0) == 0, "{applied}");

    assert_hidden(&fixture.cli("mcp sync").ok(), SECRET);
    assert_mentions(&fixture.mock.get("arguments").to_string(), &[SECRET]);
    assert_eq!(fixture.mock.get("query"), format!("apiKey={SECRET}"));
    let reader = fixture.server.admin().with_scopes(&["admin:read", "tool:manage"]).await;
    let read = reader.ok("GetMcpServer", json!({"id": "db", "with_stored_secrets": true})).await;
    assert!(!read.to_string().contains(SECRET));
    // Nobody knows who set this URL.
    fixture.cli("mcp sync web --header A:b").failed(1, &["unknown API key", "--trust"]);

    let mut apply_with_url = |url: &str, flags: &str| {
        export["mcp_servers"][1]["url"] = Value::from(url);
        fixture.cli(&format!("apply {}{flags}", fixture.server.file("export.json", export.to_string())))
    };
    apply_with_url("https://other.test/?apiKey=${REDACTED}", "").failed(2, &["would lose the stored secret"]);
    for flags in [" --dry-run", " --dry-run -o json", ""] {
        assert_hidden(&apply_with_url("https://other.test/?apiKey=${KEY}", flags).ok(), SECRET);
    }
    assert_shown_nowhere(&fixture);
}

#[tokio::test]
async fn a_server_gets_a_minimal_environment_and_what_is_named() {
    let fixture = Fixture::new().await;
    let proxy = format!("http://u:{SECRET}@proxy.test");
    let variables = [("PGPASSWORD", SECRET), ("CRM_TOKEN", SECRET), ("https_proxy", &proxy), ("no_proxy", "a.test")];
    let passed = || variables.map(|(name, _)| has_variable(&fixture, name));
    for mut discover in [add(&fixture, "db --env CRM_TOKEN", "x"), command(&fixture, "mcp sync db")] {
        fixture.mock.set("variables", json!([]));
        run(discover.envs(variables), "").ok();
        assert_eq!(passed(), [false, true, false, true]);
    }

    let key = fixture.server.admin().with_scopes(&["decide"]).await.secret;
    let gateway = async |flags: &[&str]| {
        let mut gateway = fixture.gateway(flags).await;
        gateway.arg("--").args(fixture.mock.command()).envs(variables).env("REMIT_API_KEY", &key).env("COPY", &key);
        gateway.env("READ_ONLY", "true");
        run(gateway.as_std_mut(), "")
    };
    assert_mentions(&gateway(&["--env", "CRM_TOKEN"]).await.ok().stderr, &["--env", "PGPASSWORD"]);
    assert_eq!(passed(), [false, true, false, true]);
    assert!(has_variable(&fixture, "READ_ONLY"), "a setting that restricts the server reaches it");
    gateway(&["--all-env"]).await.ok();
    assert_eq!(passed(), [true; 4]);
    assert!(!has_variable(&fixture, "COPY") && !has_variable(&fixture, "REMIT_API_KEY"));
    gateway(&["--env", "REMIT_API_KEY"]).await.failed(2, &["Remit's own"]);
    gateway(&["--env", "COPY"]).await.failed(2, &["holds Remit's API key"]);
    run(&mut add(&fixture, "own", "${REMIT_API_KEY}"), "").failed(2, &["Remit's own"]);
}

#[tokio::test]
async fn a_url_or_a_variable_that_another_key_chose_needs_trust() {
    let fixture = Fixture::new().await;
    let other = fixture.server.admin().with_scopes(&["tool:manage", "tool:authorize", "admin:read"]).await;
    let with_token = |words: &str| {
        let mut command = command(&fixture, &format!("{words} --header-env Authorization=TOKEN"));
        run(command.env("TOKEN", "Bearer upstream-token"), "")
    };
    with_token(&format!("mcp add web --url {}", fixture.mock.over_http())).ok();
    other.ok("UpdateMcpServer", json!({"id": "web", "mcp_server": {"url": fixture.mock.over_http()}})).await;
    fixture.mock.set("authorization", json!(null));
    with_token("mcp sync web").failed(1, &["did not ask http://", "remit mcp sync web --trust"]);
    assert_eq!(fixture.mock.get("authorization"), json!(null));
    with_token("mcp sync web --trust").ok();

    other.ok("UpdateMcpServer", json!({"id": "crm", "mcp_server": {"env": ["AWS_SECRET"]}})).await;
    fixture.cli("mcp sync crm").failed(1, &["with AWS_SECRET", "--trust"]);
    // Changing the command does not make the variable one's own.
    fixture.cli("mcp update crm command=true").ok();
    fixture.cli("mcp sync crm").failed(1, &["several keys", "--trust"]);
}

#[tokio::test]
async fn a_secret_in_the_place_of_a_path_or_a_name_is_not_echoed() {
    let fixture = Fixture::new().await;
    let (made, url) = (fixture.server.admin_key(), fixture.mock.over_http());
    for secret in [&made, "9f86d081884c7d659a2feaa0c55ad0159f86d081"] {
        let mut runs = Vec::new();
        for variable in ["REMIT_API_KEY_FILE", "REMIT_CA_FILE"] {
            for words in ["agents list", "--help", "gateway --help"] {
                runs.push(run(
                    command(&fixture, words)
                        .env_remove("REMIT_API_KEY")
                        .env("REMIT_API_KEY_FILE", "x.key")
                        .env(variable, secret),
                    "",
                ));
            }
        }
        for words in [
            "agents list --api-key-file %",
            "agents list --api-key=%",
            "handshake --agent bot --key-file %",
            "mcp add web --url URL --header-env %",
            "mcp add web --url URL --header-env Authorization=%",
            "mcp add web --url URL --header-file Authorization=%",
            "mcp add db --env % -- true",
            "gateway --agent bot --server crm --listen 127.0.0.1:0 --upstream URL --token-file %",
        ] {
            let run = fixture.narrow_cli(&words.replace("URL", &url).replace('%', secret)).await;
            assert_ne!(run.code, Some(0), "{words}");
            runs.push(run);
        }
        runs.iter().for_each(|run| assert_hidden(run, secret));
    }
    for words in ["agents get", "keys revoke", "keys create --scope decide", "agents list --addr", "apply"] {
        assert_hidden(&fixture.cli(&format!("{words} {made}")).failed(2, &["is the secret of an API key"]), &made);
    }
    fixture.cli("agents list --api-key-file no/admin.key").failed(1, &["no/admin.key"]);
}
