//! One level of a JSON object, with its values as written. Passing a message on through this rounds no number
//! and drops no field.

use std::fmt;

use serde::{
    Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, json, value::RawValue};

use crate::model::text::same_but_for_case;

#[derive(Default)]
pub struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut reader = serde_json::Deserializer::from_str(text);
        let mut object = Self::default();
        reader.deserialize_map(&mut object).and_then(|()| reader.end()).ok().map(|()| object)
    }

    /// The members that come before the first fault in `text`.
    pub fn salvage(text: &'a str) -> Self {
        let mut object = Self::default();
        let _ = serde_json::Deserializer::from_str(text).deserialize_map(&mut object);
        object
    }

    /// Whether some parser could take another member for one of these.
    pub fn is_ambiguous(&self, keys: &[&str]) -> bool {
        keys.iter().any(|wanted| {
            let alike = self.0.iter().filter(|(key, _)| same_but_for_case(key, wanted));
            alike.enumerate().any(|(index, (key, _))| index > 0 || key != wanted)
        })
    }

    /// A member's JSON text, unless it is null.
    pub fn raw(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(it, _)| it == key).map(|(_, value)| value.get()).filter(|text| *text != "null")
    }

    pub fn value(&self, key: &str) -> Option<Value> {
        serde_json::from_str(self.raw(key)?).ok()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.raw(key)?).ok()
    }

    /// The JSON text of each item of a list.
    pub fn items(&self, key: &str) -> Option<Vec<&'a str>> {
        let items: Vec<&RawValue> = serde_json::from_str(self.raw(key)?).ok()?;
        Some(items.into_iter().map(RawValue::get).collect())
    }

    /// Empty if the member is absent or no object.
    pub fn inner(&self, key: &str) -> Self {
        self.raw(key).and_then(Self::parse).unwrap_or_default()
    }

    /// The object's text, with these members set to these JSON texts.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        let kept = self.0.iter().map(|(key, value)| (key.as_str(), value.get()));
        let kept = kept.filter(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
        let members = kept.chain(changes.iter().copied()).map(|(key, value)| format!("{}:{value}", json!(key)));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    }

    /// The object's text, with the member at `path` set to true.
    pub fn with_flag(&self, path: &[&str]) -> String {
        match path.split_first() {
            Some((key, rest)) => self.with(&[(key, &self.inner(key).with_flag(rest))]),
            None => "true".into(),
        }
    }
}

impl<'a> Visitor<'a> for &mut Object<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(())
    }
}
