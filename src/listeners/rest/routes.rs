//! REST routes, read from the `route` option of each method, and HTTP requests as those methods' messages.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use prost_reflect::{FieldDescriptor, MethodDescriptor};
use serde_json::{Map, Value};

use crate::{
    formats::json::read,
    listeners::grpc::methods::{self, Method},
    model::{
        Error, Result, pb,
        schema::{self, json},
        text::{quoted, without_bom},
    },
    policy::operations::mask,
    transport::json_call,
};

pub struct Route {
    pub method: MethodDescriptor,
    pub terms: &'static Method,
    pub verb: String,
    pub path: String,
    /// The field that the body fills, if it is not the whole request.
    pub body: Option<FieldDescriptor>,
}

/// With literal paths first, so that `/v1/audit/verify` is never taken for an id.
pub static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let mut routes: Vec<_> = json_call::all().filter_map(Route::of).collect();
    routes.sort_by_key(|route| route.variables().count());
    routes
});

fn variable(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

impl Route {
    fn of(method: MethodDescriptor) -> Option<Self> {
        let route: pb::Route = schema::option(&method.options(), "route")?.as_message()?.transcode_to().ok()?;
        let terms = methods::at(&json_call::path(&method))?;
        Some(Self {
            terms,
            body: method.input().get_field_by_name(&route.body),
            verb: route.method,
            path: route.path,
            method,
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.path.split('/').filter_map(variable)
    }

    pub fn has_body(&self) -> bool {
        !["GET", "DELETE"].contains(&self.verb.as_str())
    }

    pub fn creates(&self) -> bool {
        self.method.name().starts_with("Create")
    }

    pub fn matches(&self, path: &str) -> bool {
        let fits = |(wanted, given): (&str, &str)| wanted == given || (variable(wanted).is_some() && !given.is_empty());
        self.path.split('/').count() == path.split('/').count() && self.path.split('/').zip(path.split('/')).all(fits)
    }

    /// The encoded request message.
    pub fn request(&self, uri: &http::Uri, body: &[u8]) -> Result<Vec<u8>> {
        let mut fields = self.body_fields(body)?;
        let has_filter = self.method.input().get_field_by_name("filter").is_some();
        let mut filter = Map::new();
        for (name, value) in url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            let is_filter = has_filter && schema::field_named(&self.method.input(), &name).is_err();
            set(if is_filter { &mut filter } else { &mut fields }, &name, &value)?;
        }
        fields.extend((!filter.is_empty()).then(|| ("filter".into(), filter.into())));
        for (wanted, given) in self.path.split('/').zip(uri.path().split('/')) {
            if let Some(name) = variable(wanted) {
                let value =
                    percent_decode_str(given).decode_utf8().map_err(|_| Error::invalid(name, "is not UTF-8"))?;
                set(&mut fields, name, &value)?;
            }
        }
        read::encode(&self.method.input(), &fields.into())
    }

    fn body_fields(&self, body: &[u8]) -> Result<Map<String, Value>> {
        let text = str::from_utf8(without_bom(body))
            .map_err(|error| Error::invalid("body", format!("must be UTF-8: {error}")))?;
        if let Some(number) = json::rounded_number(text) {
            return Err(Error::invalid("body", json::would_be_rounded(number)));
        }
        let mut value = match (text.trim(), &self.body) {
            ("", None) => return Ok(Map::new()),
            ("", Some(_)) => return Err(Error::invalid("body", "is required, as JSON")),
            (text, _) => json::parse(text).map_err(|error| Error::invalid("body", format!("is not JSON: {error}")))?,
        };
        let Some(field) = &self.body else {
            return if let Value::Object(fields) = value {
                Ok(fields)
            } else {
                Err(Error::invalid("body", "must be an object"))
            };
        };
        let mut fields = Map::new();
        if let Some(object) = value.as_object_mut() {
            // So that what a GET returned can be sent back.
            object.retain(|key, _| !["revision", "warnings", "widens"].contains(&key.as_str()));
            if let ("PATCH", Some(message)) = (self.verb.as_str(), field.kind().as_message()) {
                fields.insert("update_mask".into(), serde_json::json!({"paths": mask::patch_paths(message, object)}));
            }
        }
        fields.insert(field.name().into(), value);
        Ok(fields)
    }

    /// An error with its places relative to the body, as the caller wrote it.
    pub fn relocate(&self, mut error: Error) -> Error {
        let Some(field) = &self.body else { return error };
        for problem in &mut error.problems {
            if let Some(place) = problem.place.strip_prefix(field.name()).and_then(|rest| rest.strip_prefix('.')) {
                problem.place = place.to_owned();
            }
        }
        error
    }
}

fn set(fields: &mut Map<String, Value>, name: &str, value: &str) -> Result<()> {
    match fields.insert(name.into(), value.into()) {
        Some(other) if other != value => {
            Err(Error::invalid("", format!("{} is given twice, differently", quoted(name))))
        }
        _ => Ok(()),
    }
}
