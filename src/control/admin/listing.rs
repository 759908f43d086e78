//! Pages of stored things, filtered by field.

use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, Value};

use crate::{
    clock::now,
    control::{
        Caller, Control,
        page::{Page, key_in},
    },
    model::{
        Error, Result,
        names::scope::Scope,
        pb,
        schema::{self, resource::Kind as StoredKind},
        text,
    },
    policy::{
        operations::grants,
        transaction::{Managed, find, is_visible},
    },
};

/// A filter on agents that is no field: `tools` says only who is authorized.
const CAN_CALL: &str = "can_call";
pub(crate) fn list<T: Managed>(control: &Control, caller: &Caller, mut request: pb::ListRequest) -> Result<T::List> {
    let snapshot = control.read(caller, Scope::AdminRead)?;
    let after = key_in(&request.page_token)?;
    let can_call = if T::KIND == StoredKind::Agent { request.filter.remove(CAN_CALL) } else { None };
    let tool = can_call.map(|tool| find::<pb::Tool>(&snapshot, &caller.key, "filter.can_call", &tool)).transpose()?;
    let filters = request.filter.iter().map(|(path, wanted)| {
        let wanted = match path.as_str() {
            "agent_id" | "agents" | "delegate" | "delegator_agent" => {
                snapshot.agent(wanted).map_or(&**wanted, |it| &it.id)
            }
            _ => snapshot.capability_id(wanted),
        };
        Filter::parse(&schema::descriptor::<T>(), path, wanted).map_err(|fault| Error::invalid("filter", fault))
    });
    let filters = filters.collect::<Result<Vec<_>>>()?;
    let now = now();
    let passes = |item: &T| {
        let matches = |item: DynamicMessage| filters.iter().all(|filter| filter.matches(&item));
        is_visible(&caller.key, item)
            && tool.as_ref().is_none_or(|tool| grants::can_call(&snapshot, item.key(), &tool.key, now))
            // As redacted, so that a filter cannot test guesses at a secret.
            && (filters.is_empty() || schema::to_dynamic(&item.clone().redacted()).is_ok_and(matches))
    };
    let total = match filters.is_empty() && tool.is_none() && caller.key.agents.is_empty() {
        true => snapshot.records.count(T::KIND),
        false => snapshot.records.all().filter(passes).count(),
    };
    let mut page = Page::new(request.page_size);
    for item in snapshot.records.after(&after).filter(passes).take(total) {
        if !page.offer(item.redacted()) {
            break;
        }
    }
    let token = page.items.last().filter(|_| page.is_followed).map(|last| hex::encode(last.key()));
    Ok(T::list(page.items, total as u32, token.unwrap_or_default()))
}

struct Filter {
    field: FieldDescriptor,
    test: Test,
}

enum Test {
    Is(Value),
    Entry(MapKey, Value),
    Inside(Box<Filter>),
}

impl Filter {
    fn parse(message: &MessageDescriptor, path: &str, wanted: &str) -> Result<Self, String> {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        let field = schema::field_named(message, name)?;
        let test = match (field.kind(), rest) {
            (_, key) if field.is_map() && !key.is_empty() => {
                Test::Entry(MapKey::String(key.into()), Value::String(wanted.into()))
            }
            (Kind::Message(inner), _) => {
                let shorthand = schema::shorthand(&inner).filter(|_| rest.is_empty());
                let rest = shorthand.as_ref().map_or(rest, FieldDescriptor::name);
                Test::Inside(Box::new(Self::parse(&inner, rest, wanted)?))
            }
            (kind, "") => {
                Test::Is(schema::scalar_from_text(&kind, wanted).map_err(|fault| format!("{name}: {fault}"))?)
            }
            _ => return Err(format!("{name} has no part {}", text::quoted(rest))),
        };
        Ok(Self { field, test })
    }

    fn matches(&self, message: &DynamicMessage) -> bool {
        let value = message.get_field(&self.field);
        value.as_list().unwrap_or(std::slice::from_ref(&value)).iter().any(|value| match (&self.test, value) {
            (Test::Entry(key, wanted), Value::Map(entries)) => entries.get(key) == Some(wanted),
            (Test::Inside(filter), Value::Message(inner)) => filter.matches(inner),
            (Test::Is(wanted), _) => value == wanted,
            _ => false,
        })
    }
}
