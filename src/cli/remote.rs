//! Calls the server's methods with JSON, and prints what comes back.

use futures_util::{Stream, StreamExt, TryStreamExt};
use serde_json::Value;

use super::{
    connect::Connect,
    print::{
        output::{self, Output},
        table::{self, Columns},
    },
};
use crate::{
    client::Client,
    formats::json::read,
    model::{Error, Result},
    transport::json_call,
};

const PAGE_SIZE: usize = 1000;

pub(crate) struct Remote {
    pub client: Client,
    pub connect: Connect,
    pub output: Output,
}

impl Remote {
    pub(crate) fn new(connect: Connect, output: Output) -> Result<Self> {
        Ok(Self { client: connect.client()?, connect, output })
    }

    pub(crate) async fn stream(
        &self,
        name: &str,
        request: &Value,
    ) -> Result<impl Stream<Item = Result<Value>> + Unpin> {
        let method = json_call::all().find(|method| method.name() == name);
        let method = method.ok_or_else(|| Error::unavailable(format!("the API has no method {name}")))?;
        let request = tonic::Request::new(read::encode(&method.input(), request)?.into());
        let replies = json_call::call(self.client.channel(), &method, request).await;
        let replies = replies.map_err(|status| self.connect.explain(status))?;
        Ok(replies
            .map(move |reply| json_call::to_json(method.output(), reply?))
            .map_err(|status| self.connect.explain(status)))
    }

    pub(crate) async fn call(&self, name: &str, request: &Value) -> Result<Value> {
        self.stream(name, request)
            .await?
            .next()
            .await
            .unwrap_or_else(|| Err(Error::unavailable("the server did not reply")))
    }

    /// Makes a write, and prints its warnings, what it widens, and what `done` says of its reply.
    pub(crate) async fn write(&self, name: &str, request: Value, done: impl FnOnce(&Value) -> String) -> Result<()> {
        self.report(self.call(name, &request).await?, done)
    }

    pub(crate) fn report(&self, reply: Value, done: impl FnOnce(&Value) -> String) -> Result<()> {
        if self.output == Output::Json {
            return output::json(&reply);
        }
        for warning in texts(&reply, "warnings") {
            output::note("warning", warning);
        }
        output::widens(&texts(&reply, "widens"))?;
        output::line(format_args!("{} (revision {}).", done(&reply), table::cell(&reply, "revision")))?;
        let secret = reply.get("secret").and_then(Value::as_str);
        secret.map_or(Ok(()), |secret| output::line(format_args!("Its secret, shown only this once: {secret}")))
    }

    pub(crate) async fn show(&self, name: &str, request: Value) -> Result<()> {
        self.output.value(&self.call(name, &request).await?)
    }

    /// Prints up to `limit` items, from as many pages as that takes.
    pub(crate) async fn list(&self, name: &str, request: Value, limit: usize, columns: Columns) -> Result<()> {
        self.list_with(name, request, limit, |items| table::print(columns, items)).await
    }

    pub(crate) async fn list_with(
        &self,
        name: &str,
        request: Value,
        limit: usize,
        print: impl Fn(&[Value]) -> Result<()>,
    ) -> Result<()> {
        let page = self.pages(name, request, limit).await?;
        if self.output == Output::Json {
            return output::json(&page);
        }
        print(items(&page))?;
        output::replica(&table::cell(&page, "replica"));
        page.get("next_page_token").inspect(|_| output::note("note", "there are more; raise --limit, or filter"));
        Ok(())
    }

    /// Up to `limit` items, from as many pages as that takes, as one page.
    pub(crate) async fn pages(&self, name: &str, mut request: Value, limit: usize) -> Result<Value> {
        let mut items = Vec::new();
        let mut page = loop {
            set(&mut request, "page_size", (limit - items.len()).min(PAGE_SIZE));
            let mut page = self.call(name, &request).await?;
            items.append(page.get_mut("items").and_then(Value::as_array_mut).unwrap_or(&mut Vec::new()));
            match page.get("next_page_token") {
                Some(token) if items.len() < limit => set(&mut request, "page_token", token.clone()),
                _ => break page,
            }
        };
        set(&mut page, "items", items);
        Ok(page)
    }

    /// Prints each item of a stream on a line of its own.
    pub(crate) async fn follow(&self, name: &str, request: Value, columns: Columns) -> Result<()> {
        self.follow_with(name, request, |item| output::line(table::row(columns, item).join("  ").trim_end())).await
    }

    pub(crate) async fn follow_with(
        &self,
        name: &str,
        request: Value,
        print: impl Fn(&Value) -> Result<()>,
    ) -> Result<()> {
        let mut items = self.stream(name, &request).await?;
        while let Some(item) = items.try_next().await? {
            match self.output {
                Output::Json => output::write(format!("{item}\n").as_bytes())?,
                Output::Text => print(&item)?,
            }
        }
        Ok(())
    }
}

pub(crate) fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    object.as_object_mut().map(|object| object.insert(key.into(), value.into()));
}

pub(crate) fn items(page: &Value) -> &[Value] {
    page.get("items").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// A reply's list of texts.
pub(crate) fn texts<'r>(reply: &'r Value, field: &str) -> Vec<&'r str> {
    reply.get(field).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
}

/// An entry without the fields whose flags were not given. Sent empty, some of them would be refused.
pub(crate) fn without_unset(mut entry: Value) -> Value {
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    entry
}
