//! Maps a plain HTTP request to the tool whose route it matches.

use serde_json::{Map, Value, json};

use super::received::Received;
use crate::{
    clock::now,
    engine::{
        Call, Json, Snapshot,
        decide::pipeline::{Attempt, attempt},
        document::Document,
    },
    model::{
        matching::route::{Route, path_segments},
        text::{clip, same_but_for_case},
    },
};

const MAX_DEPTH: usize = 520;
const MAX_QUERY_PARAMETERS: usize = 256;
const MAX_SHOWN_BYTES: usize = 1024;
const BODY_UNKNOWN: &str = "The answer depends on the body, and nothing shows that this request has none. \
                            Send Content-Length: 0; or, if it has one, set with_request_body in the proxy.";
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

pub(crate) struct Plain<'a> {
    pub tool: String,
    pub arguments: &'a str,
    pub context: Value,
}

/// Stands for the tool in the log when a request maps to none. No key ends in a space, so this is never one.
pub(crate) fn no_tool(received: &Received<'_>) -> String {
    let request = received.request();
    let (path, _) = request.path_and_query();
    format!("{} {}{} ", clip(request.method, 16), clip(received.host, 100), clip(path, 130))
}

/// What approvers and the log are shown, as in `DELETE api.test/customers/17?cascade`. A query's values are left
/// out, since they may be secrets.
pub(crate) fn summary(received: &Received<'_>) -> String {
    let request = received.request();
    let (path, query) = request.path_and_query();
    let mut summary =
        format!("{} {}{}", clip(request.method, 16), clip(received.host, 260), clip(path, MAX_SHOWN_BYTES));
    let (mut separator, most) = ('?', summary.len() + MAX_SHOWN_BYTES);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        if summary.len() >= most {
            break;
        }
        let name = pair.split_once('=').map_or(pair, |(name, _)| name);
        summary.push(separator);
        summary.push_str(clip(name, MAX_SHOWN_BYTES));
        separator = '&';
    }
    summary
}

/// For a request that seems to have no body, but might have one that the proxy did not send. It may be decided
/// as having none if the answer is the same when nothing is known of its arguments. Nothing is charged or logged.
pub(crate) fn check_body_is_immaterial(snapshot: &Snapshot, call: &Call<'_>) -> Result<(), &'static str> {
    let code_with = |arguments| match attempt(snapshot, &Call { arguments, ..*call }, now()) {
        Attempt::Decided(verdict) | Attempt::ReportNeedsState(verdict) => Ok(verdict.answer.code),
        // A mark or a limit may make the body matter, and a person would approve a call without seeing it.
        Attempt::NeedsState(_) => Err(BODY_UNKNOWN),
    };
    if code_with(Json::Absent)? == code_with(Json::Recorded(&[]))? { Ok(()) } else { Err(BODY_UNKNOWN) }
}

pub(crate) fn read<'a>(snapshot: &Snapshot, received: &'a Received<'_>) -> Result<Plain<'a>, &'static str> {
    let (host, request) = (received.host, &received.whole()?.request());
    let (path, query) = request.path_and_query();
    let segments = path_segments(path).ok_or("The path is ambiguous: it has //, . or .., or an encoded separator.")?;
    let Some(tool) = find_tool(snapshot, received, request.method, &segments)? else {
        return Ok(Plain { tool: no_tool(received), arguments: "", context: json!({}) });
    };
    let arguments = str::from_utf8(request.body).map_err(|_| "The body is not UTF-8.")?;
    // Under another type the same bytes can be a form with other values in it.
    let content_type = request.header("content-type").unwrap_or_default().to_ascii_lowercase();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let is_json = (media_type == "application/json" || media_type.ends_with("+json")) && !content_type.contains(',');
    if !arguments.is_empty() && !is_json {
        return Err("Only a JSON body can be checked; send it with Content-Type: application/json.");
    }
    if arguments.len() > snapshot.settings.max_argument_bytes {
        return Err("The body is over the limit of max_argument_size.");
    }
    let query = read_query(query, arguments)?;
    if query.contains_key("_method") || METHOD_OVERRIDES.iter().any(|name| request.has(name)) {
        return Err("The request overrides its own method, so nobody can tell which route it takes.");
    }
    let context =
        json!({"method": request.method, "host": host, "path": format!("/{}", segments.join("/")), "query": query});
    Ok(Plain { tool, arguments, context })
}

fn find_tool(
    snapshot: &Snapshot,
    received: &Received<'_>,
    method: &str,
    path: &[String],
) -> Result<Option<String>, &'static str> {
    let tools = received.claimants(&snapshot.route_hosts).into_iter().filter_map(|key| snapshot.tool(key));
    let routes = tools.filter_map(|tool| Some((tool.route.as_deref()?, &tool.key)));
    // Servers run their GET handler for a HEAD that has none of its own.
    let methods = [method, if method == "HEAD" { "GET" } else { method }];
    let mut near: Vec<_> = routes.filter(|(route, _)| methods.iter().any(|it| route.resembles(it, path))).collect();
    let rank = |route: &Route| (route.precision(), route.resembles(method, path));
    near.sort_by_cached_key(|(route, _)| std::cmp::Reverse(rank(route)));
    match near.as_slice() {
        [(first, _), (second, _), ..] if rank(first) == rank(second) => {
            Err("The request matches two tools' routes equally.")
        }
        [(route, key), ..] if methods.iter().any(|it| route.matches(it, path)) => Ok(Some(key.to_string())),
        // Another route may match exactly, but a lenient server would run this one.
        [_, ..] => Err("The request differs from a tool's route only by letter case or a trailing slash."),
        [] => Ok(None),
    }
}

/// A repeated parameter becomes a list, so that a rule on a single value is unknown.
fn read_query(query: &str, arguments: &str) -> Result<Map<String, Value>, &'static str> {
    let mut parameters = Map::new();
    for (index, (name, value)) in url::form_urlencoded::parse(query.as_bytes()).enumerate() {
        if index == MAX_QUERY_PARAMETERS {
            return Err("The query has more than the limit of 256 parameters.");
        }
        match parameters.get_mut(&*name) {
            Some(Value::Array(values)) => values.push(value.into()),
            Some(first) => *first = json!([first.take(), value]),
            None => drop(parameters.insert(name.into(), value.into())),
        }
    }
    // Some frameworks merge the query into the body's parameters, and let the query win.
    let body = (!parameters.is_empty()).then(|| Document::parse(Json::Text(arguments), MAX_DEPTH).ok()).flatten();
    let in_query =
        |key: &str| parameters.keys().any(|name| same_but_for_case(name.split(['[', '.']).next().unwrap_or(name), key));
    if body.is_some_and(|body| body.root().children().any(|member| in_query(member.key()))) {
        return Err("The query and the body both give the same parameter.");
    }
    Ok(parameters)
}
