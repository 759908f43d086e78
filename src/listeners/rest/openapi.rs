//! The OpenAPI description of the routes.

use prost_reflect::Kind;
use serde_json::{Map, Value, json};

use super::{
    respond::{BACKUP_TYPE, JSON_TYPE, LINES_TYPE},
    routes::{ROUTES, Route},
};
use crate::formats::json::json_schema::{Definitions, comment};

pub(crate) fn describe() -> Value {
    let (mut definitions, mut paths) = (Definitions::new("#/components/schemas/"), Map::new());
    for route in ROUTES.iter() {
        if let Some(path) = paths.entry(&route.path).or_insert(json!({})).as_object_mut() {
            path.insert(route.verb.to_lowercase(), operation(route, &mut definitions));
        }
    }
    paths.sort_keys();
    let error = json!({
        "type": "object",
        "required": ["error", "status"],
        "properties": {"error": {"type": "string"}, "status": {"type": "integer"}},
    });
    definitions.by_name.insert("Error".into(), error);
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Remit", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION")},
        "security": [{"apiKey": []}],
        "paths": paths,
        "components": {"schemas": definitions.by_name, "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}}},
    })
}

fn operation(route: &Route, definitions: &mut Definitions) -> Value {
    let method = &route.method;
    let content = |media_type: &str, schema: Value| json!({media_type: {"schema": schema}});
    let success = match (method.name(), method.is_server_streaming()) {
        ("Backup", _) => json!({BACKUP_TYPE: {}}),
        (_, true) => content(LINES_TYPE, definitions.message(&method.output())),
        (_, false) => content(JSON_TYPE, definitions.message(&method.output())),
    };
    let failure = content(JSON_TYPE, json!({"$ref": "#/components/schemas/Error"}));
    let mut operation = json!({
        "operationId": method.name(),
        "description": comment(&method.parent_file(), method.path()),
        "parameters": parameters(route, definitions),
        "responses": {
            (if route.creates() { "201" } else { "200" }): {"description": "Success", "content": success},
            "default": {"description": "Failure", "content": failure},
        },
    });
    if let Some(object) = operation.as_object_mut().filter(|_| route.has_body()) {
        let schema = match &route.body {
            Some(field) => definitions.field(field),
            None => definitions.message(&method.input()),
        };
        object.insert(
            "requestBody".into(),
            json!({"required": route.body.is_some(), "content": content(JSON_TYPE, schema)}),
        );
    }
    operation
}

fn parameters(route: &Route, definitions: &mut Definitions) -> Vec<Value> {
    let mut parameters = Vec::new();
    for field in route.method.input().fields() {
        let in_path = route.variables().any(|name| name == field.name());
        let in_body = route.has_body() && route.body.as_ref().is_none_or(|body| *body == field);
        let is_mask = matches!(field.kind(), Kind::Message(message) if message.name() == "FieldMask");
        if in_path || !(in_body || is_mask || (route.creates() && ["id", "if_version"].contains(&field.name()))) {
            let place = if in_path { "path" } else { "query" };
            parameters.push(
                json!({"name": field.name(), "in": place, "required": in_path, "schema": definitions.field(&field)}),
            );
        }
    }
    if route.verb != "GET" && route.method.parent_service().name() == "AdminService" {
        parameters
            .push(json!({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": 256}}));
    }
    parameters
}
