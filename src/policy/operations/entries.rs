//! Create, get, update and delete, for every kind of stored thing.

use super::mask;
use crate::{
    model::{
        Error, ErrorKind, Result, pb,
        report::Placed,
        schema::{
            self,
            resource::{Item, Kind},
        },
        text::quoted,
    },
    policy::{
        api::{Edit, required},
        kinds::{Managed, capability},
        lint, omissions,
        transaction::{Transaction, check_version},
    },
};

fn key_place<T: Managed>() -> String {
    format!("{}.{}", T::FIELD, T::KEY_FIELD)
}

pub fn create<T: Managed>(transaction: &mut Transaction<'_>, request: T::Request) -> Result<T::Reply> {
    let mut item = required(T::edit(request).item)?;
    if T::KEY_FIELD == "id"
        && schema::field_named(&schema::descriptor::<T>(), "id").is_ok_and(|it| schema::is_marked(&it, "output_only"))
    {
        item.set_key(String::new());
    }
    if transaction.draft.has(T::KIND, item.key()) {
        let message = format!("the {} {} already exists", T::KIND.name(), quoted(item.key()));
        return Err(Error::new(ErrorKind::Exists, key_place::<T>(), message));
    }
    Ok(save(transaction, item))
}

/// Creates or replaces.
pub fn put<T: Managed>(transaction: &mut Transaction<'_>, request: T::Request) -> Result<T::Reply> {
    let Edit { item, id, if_version, .. } = T::edit(request);
    let mut item = required(item)?;
    if item.key().is_empty() {
        item.set_key(id);
    } else if !id.is_empty() && id != item.key() {
        return Err(Error::invalid(key_place::<T>(), format!("differs from the request's id, {}", quoted(&id))));
    }
    check_version("if_version", if_version, transaction.draft.get::<T>(item.key()).map_or(0, |it| it.version()))?;
    Ok(save(transaction, item))
}

pub fn update<T: Managed>(transaction: &mut Transaction<'_>, request: T::Request) -> Result<T::Reply> {
    let Edit { item, id, mask, if_version } = T::edit(request);
    let values = if mask.is_some() { item.unwrap_or_default() } else { required(item)? };
    let mask = mask.filter(|mask| !mask.paths.is_empty());
    let named = [id.as_str(), values.id(), values.key()].into_iter().find(|it| !it.is_empty());
    let existing: T = transaction.find("id", named.unwrap_or_default())?;
    check_version("if_version", if_version, existing.version())?;
    let item = mask::merge(&existing, &values, mask.as_ref())?;
    if item.key() != existing.key() {
        return Err(Error::invalid(key_place::<T>(), "never changes; create a new one instead"));
    }
    let (before, after): (Item, Item) = (existing.into(), item.clone().into());
    if mask.is_none() {
        omissions::check_unsent_lists(&before, &values.into(), &after, transaction);
    }
    transaction.at(T::FIELD, |transaction| omissions::refuse_emptied_bounds(&before, &after, transaction));
    transaction.report.result()?;
    Ok(save(transaction, item))
}

fn save<T: Managed>(transaction: &mut Transaction<'_>, item: T) -> T::Reply {
    transaction.at(T::FIELD, |transaction| {
        let item = transaction.save(item);
        if T::KIND == Kind::Capability {
            capability::refuse_cycle([item.key()].into_iter(), "dependencies", transaction);
        }
        if T::KIND == Kind::Rule {
            lint::hidden_by(item.key(), transaction);
        }
        item.reply()
    })
}

pub fn delete<T: Managed>(transaction: &mut Transaction<'_>, request: pb::DeleteRequest) -> Result<pb::WriteReply> {
    let item: T = transaction.find("id", &request.id)?;
    check_version("if_version", request.if_version, item.version())?;
    transaction.delete(&item);
    Ok(pb::WriteReply::default())
}
