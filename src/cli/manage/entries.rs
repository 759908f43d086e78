//! `list`, `get`, `update` and `delete`, for every kind of stored thing.

use std::path::Path;

use prost_reflect::Kind;
use serde_json::{Map, Value, json};

use crate::{
    cli::{
        print::{
            output,
            table::{self, Columns},
        },
        remote::{Remote, without_unset},
        values::{future_time, json_or_yaml, pair, read_text},
    },
    formats::bundle_file::parse,
    model::{Error, ErrorKind, Result, schema},
};

/// How the API and the tables name one kind of thing.
pub(crate) struct Noun {
    /// As in `GetAgent`, and as in `ListAgents`.
    pub names: (&'static str, &'static str),
    /// The request's field that holds one.
    pub field: &'static str,
    /// The first of them names the thing.
    pub columns: Columns,
}

#[derive(clap::Subcommand)]
pub(crate) enum Common {
    /// List them
    List {
        /// Show only those whose field has this value, as in status=ACTIVE or labels.team=ops. Agents also have can_call=TOOL
        #[arg(long, value_name = "FIELD=VALUE", value_parser = pair)]
        filter: Vec<(String, String)>,
        /// Show at most this many
        #[arg(long, value_name = "N")]
        limit: Option<std::num::NonZeroUsize>,
    },
    /// Show one in full
    Get {
        /// Its name, key or id
        id: String,
    },
    /// Change some of its fields
    Update {
        /// Its name, key or id
        id: String,
        /// As in name=Refunds, labels.team=ops or 'destinations=[a.test, b.test]'. An empty value clears the field
        #[arg(required = true, value_name = "FIELD=VALUE", value_parser = pair)]
        changes: Vec<(String, String)>,
        /// Fail unless its version is this
        #[arg(long, value_name = "VERSION")]
        if_version: Option<u64>,
    },
    /// Delete one
    Delete(Target),
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// Its name, key or id
    pub id: String,
}

impl Noun {
    fn word(&self) -> String {
        self.field.replace("api_", "API ")
    }

    pub(crate) async fn run(&self, remote: &Remote, command: Common) -> Result<()> {
        match command {
            Common::List { filter, limit } => {
                let filter = self.filter(filter)?;
                let limit = limit.map_or(usize::MAX, usize::from);
                remote.list(&format!("List{}", self.names.1), json!({"filter": filter}), limit, self.columns).await
            }
            Common::Get { id } => remote.show(&format!("Get{}", self.names.0), json!({"id": id})).await,
            Common::Update { id, changes, if_version } => {
                self.update(remote, &id, &changes, if_version, "Updated").await
            }
            Common::Delete(target) => self.delete(remote, target, "Deleted").await,
        }
    }

    fn filter(&self, pairs: Vec<(String, String)>) -> Result<Map<String, Value>> {
        let mut filter = Map::new();
        for (field, value) in pairs {
            if self.field == "agent" && field == "tools" {
                let note =
                    "these agents are authorized, but may be suspended or lack the capability; for who can call it";
                output::note("note", format_args!("{note}, use --filter can_call={value}"));
            }
            if filter.insert(field.clone(), value.into()).is_some() {
                return Err(Error::invalid("--filter", format!("names {field} twice; give each field one value")));
            }
        }
        Ok(filter)
    }

    pub(crate) async fn create(&self, remote: &Remote, item: Value) -> Result<()> {
        let name = |reply: &Value| table::cell(reply, self.columns.first().unwrap_or(&"id"));
        let done = |reply: &Value| format!("Created the {} {}", self.word(), name(reply));
        remote.write(&format!("Create{}", self.names.0), json!({self.field: without_unset(item)}), done).await
    }

    pub(crate) async fn put(&self, remote: &Remote, file: &Path) -> Result<()> {
        let documents = parse::documents(file, &read_text(file)?);
        let mut documents = documents.map_err(|it| Error { kind: ErrorKind::Invalid, problems: vec![it] })?;
        documents.retain(|document| !document.is_null());
        let [item] = documents.as_slice() else {
            return Err(Error::invalid(
                file.display().to_string(),
                format!("must hold one {}; for more, use `remit apply`", self.word()),
            ));
        };
        let done = |reply: &Value| format!("Stored the {} {}", self.word(), table::cell(reply, "id"));
        remote.write(&format!("Put{}", self.names.0), json!({self.field: item}), done).await
    }

    pub(crate) async fn delete(&self, remote: &Remote, Target { id }: Target, done: &str) -> Result<()> {
        remote
            .write(&format!("Delete{}", self.names.0), json!({"id": id}), |_| {
                format!("{done} the {} {id}", self.word())
            })
            .await
    }

    pub(crate) async fn set(
        &self,
        remote: &Remote,
        target: Target,
        (field, value): (&str, &str),
        done: &str,
    ) -> Result<()> {
        self.update(remote, &target.id, &[(field.into(), value.into())], None, done).await
    }

    async fn update(
        &self,
        remote: &Remote,
        id: &str,
        changes: &[(String, String)],
        if_version: Option<u64>,
        done: &str,
    ) -> Result<()> {
        let message = schema::POOL.get_message_by_name(&format!("remit.v1.{}", self.names.0));
        let mut item = Map::new();
        for (path, text) in changes {
            let kind = message.clone().map_or(Kind::String, Kind::Message);
            assign(&mut item, &kind, path, text).map_err(|fault| Error::invalid(path, fault))?;
        }
        let paths: Vec<_> = changes.iter().map(|(path, _)| path).collect();
        let request = json!({"id": id, self.field: item, "update_mask": {"paths": paths}, "if_version": if_version});
        remote.write(&format!("Update{}", self.names.0), request, |_| format!("{done} the {} {id}", self.word())).await
    }
}

/// Sets the field at `path` from text, reading that as the field's type calls for.
fn assign(object: &mut Map<String, Value>, kind: &Kind, path: &str, text: &str) -> Result<(), String> {
    let message = kind.as_message().ok_or("names a part of something that has none")?;
    if message.is_map_entry() {
        object.extend((!text.is_empty()).then(|| (path.into(), text.into())));
        return Ok(());
    }
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    let field = schema::field_named(message, name)?;
    if !rest.is_empty() {
        let inner = object.entry(field.name()).or_insert(json!({})).as_object_mut();
        return assign(inner.ok_or("is also given whole")?, &field.kind(), rest, text);
    }
    // The mask names the field, so leaving it out clears it.
    if text.is_empty() {
        return Ok(());
    }
    let value = match field.kind() {
        Kind::String if field.is_list() => text_list(text)?,
        Kind::Message(_) if field.is_list() && !text.starts_with('[') => text_list(text)?,
        Kind::Message(inner) if inner.name() == "Timestamp" => future_time(text)?.into(),
        Kind::Message(_) => json_or_yaml(text)?,
        _ => text.into(),
    };
    if !value.as_array().is_some_and(Vec::is_empty) {
        object.insert(field.name().into(), value);
    }
    Ok(())
}

/// `a, b` or `[a, b]`. Only a list with quotes in it is read as YAML, in which `*` and `*.shop.test` would be aliases.
fn text_list(text: &str) -> Result<Value, String> {
    let inside = match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inside) if inside.contains(['"', '\'']) => return json_or_yaml(text),
        Some(inside) => inside,
        None if text.starts_with('[') && !text.contains(']') => return Err("has a [ with no ] at its end".into()),
        None => text,
    };
    Ok(inside.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::text_list;

    #[test]
    fn a_list_of_texts_needs_no_quotes() {
        assert_eq!(text_list("[*]"), Ok(json!(["*"])));
        assert_eq!(text_list("*"), Ok(json!(["*"])));
        assert_eq!(text_list("[*.a.test, 10.0.0.0/8,]"), Ok(json!(["*.a.test", "10.0.0.0/8"])));
        assert_eq!(text_list("[items[any].url, 1]"), Ok(json!(["items[any].url", "1"])));
        assert_eq!(text_list(r#"["a,b", c]"#), Ok(json!(["a,b", "c"])));
        assert_eq!(text_list("[ ]"), Ok(json!([])));
        assert!(text_list("[a, b").is_err());
    }
}
