//! REST, and its description.

use remit::internals::listeners::ROUTES;
use serde_json::{Value, json};

use crate::{
    fixtures::{public_key, scopes_but, shop, text},
    http::Http,
    support::{Server, assert_has, assert_mentions, column},
};

#[tokio::test]
async fn the_catalog_has_the_shape_that_clients_expect() {
    let server = Server::start();
    let catalog = Http::admin(&server).get("/v1/capabilities").await;
    let items = catalog["items"].as_array().unwrap();
    assert_eq!(catalog["total"], items.len());
    let entry = |id: &str| items.iter().find(|item| item["id"] == id).unwrap();
    let plain = json!({"status": "available", "is_mcp": false, "dependencies": [], "features": [], "risk_level": null});
    assert_has(entry("current_time"), plain);
    for field in ["name", "description", "icon", "category"] {
        assert_ne!(text(&entry("current_time")[field]), "");
    }
    assert_has(entry("virtual_bash"), json!({"risk_level": "high", "dependencies": ["session_file_system"]}));
}

#[tokio::test]
async fn an_agent_is_created_patched_and_given_a_session() {
    let server = Server::start();
    let http = Http::admin(&server);
    let body = r#"{"name":"Research Assistant","system_prompt":"...","capabilities":[{"ref":"current_time"},{"ref":"web_fetch"},{"ref":"session_file_system"}]}"#;
    let cautious = server.admin().with_scopes(&scopes_but("capability:grant_high_risk")).await;
    let refusal = Http::new(&server, &cautious.secret).expect(403, "POST /v1/agents", body).await;
    assert_eq!(refusal["status"], 403);
    assert_mentions(&text(&refusal["error"]), &["capability:grant_high_risk", "web_fetch"]);
    let id = text(&http.expect(201, "POST /v1/agents", body).await["id"]);

    let patch = format!("PATCH /v1/agents/{id}");
    let body = r#"{"capabilities":[{"ref":"current_time"},{"ref":"web_fetch"},{"ref":"virtual_bash"}]}"#;
    let revision = http.expect(200, &patch, body).await["revision"].clone();
    let stored = http.get("/v1/agents/Research%20Assistant").await;
    assert_eq!(column(&stored["capabilities"], "ref"), ["current_time", "web_fetch", "virtual_bash"]);
    assert_eq!(stored["system_prompt"], "...");
    let view = http.expect(200, "POST /v1/handshake", json!({"agent": id})).await;
    assert_eq!(view["capabilities"], json!(["current_time", "web_fetch", "session_file_system", "virtual_bash"]));
    assert_eq!(column(&http.get("/v1/audit?action=agent.update").await["items"], "revision"), [revision]);

    assert_eq!(http.expect(200, &patch, r#"{"capabilities":[]}"#).await["capabilities"], json!([]));
    let body = json!({"agent_id": id, "capabilities": [{"ref": "web_fetch", "config": {"timeout_ms": 30000}}]});
    let session = http.expect(201, "POST /v1/sessions", body).await;
    let view = http.expect(200, "POST /v1/handshake", json!({"agent": id, "sessionId": session["id"]})).await;
    assert_has(&view, json!({"capabilities": ["web_fetch"], "configs": {"web_fetch": {"timeout_ms": 30000}}}));
}

#[tokio::test]
async fn an_agent_is_registered_once_and_then_authorized_for_a_tool() {
    let server = Server::start();
    let (http, once) = (Http::admin(&server), Http::admin(&server).header("Idempotency-Key", "register-finance-agent"));
    let body = json!({
        "name": "finance-agent", "workspace_id": "wsp_1", "environment_id": "env_1",
        "capabilities": ["refund.create", "order.read"], "public_key": public_key(1),
    });
    let agent = once.expect(201, "POST /v1/agents", &body).await;
    assert_eq!(once.expect(201, "POST /v1/agents", &body).await["id"], agent["id"]);
    http.expect(409, "POST /v1/agents", &body).await;

    let body = r#"{"key":"refund_customer","name":"Refund a customer order","required_capability":"refund.create"}"#;
    let tool = http.expect(201, "POST /v1/tools", body).await;
    assert_eq!(tool["status"], "ENABLED");
    let call = json!({"agent": "finance-agent", "tool": "refund_customer"});
    assert_eq!(http.expect(200, "POST /v1/decide", &call).await["code"], "TOOL_NOT_AUTHORIZED");
    http.expect(200, &format!("POST /v1/tools/{}/agents", text(&tool["id"])), json!({"agent_id": agent["id"]})).await;
    assert_has(&http.expect(200, "POST /v1/decide", &call).await, json!({"decision": "ALLOW", "code": "ALLOWED"}));
}

#[tokio::test]
async fn an_error_names_its_cause_and_repeats_its_status() {
    let (server, _) = shop().await;
    for (status, line, body, cause) in [
        (400, "POST /v1/agents", "{", "not JSON"),
        (400, "POST /v1/agents", r#"{"nmae":"a"}"#, "nmae"),
        (400, "GET /v1/audit?since=soon", "", "since"),
        (404, "GET /v1/agents/nobody", "", "nobody"),
        (404, "GET /v1/nothing", "", "/openapi.json"),
        (405, "PUT /v1/agents", "", "POST"),
        (409, "DELETE /v1/agents/finance?if_version=999", "", "version"),
    ] {
        let error = Http::admin(&server).expect(status, line, body).await;
        assert_eq!(error["status"], status);
        assert_mentions(&text(&error["error"]), &[cause]);
    }
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => {
            value["$ref"].as_str().into_iter().chain(fields.values().flat_map(references)).collect()
        }
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn the_openapi_description_has_every_route_and_no_loose_reference() {
    let server = Server::start();
    let description = Http::keyless(&server).get("/openapi.json").await;
    for route in ROUTES.iter() {
        let operation = &description["paths"][&route.path][route.verb.to_lowercase()];
        assert_eq!(operation["operationId"], route.method.name());
        assert_ne!(text(&operation["description"]), "");
        let in_path = operation["parameters"].as_array().unwrap().iter().filter(|it| it["in"] == "path");
        let (mut described, mut actual): (Vec<_>, Vec<_>) =
            (in_path.map(|it| text(&it["name"])).collect(), route.variables().collect());
        described.sort();
        actual.sort();
        assert_eq!(described, actual, "{}", route.path);
    }
    let references = references(&description);
    assert!(references.contains(&"#/components/schemas/Error"));
    for reference in references {
        assert!(description.pointer(&reference[1..]).is_some_and(Value::is_object), "{reference}");
    }
}
