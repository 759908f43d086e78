//! Builds a document from the parts of it that the decision log kept.

use super::{
    Document, EVERYTHING, Fault, Value,
    build::{Builder, Key, Open},
};
use crate::{
    engine::Json,
    model::condition::path::{Path, Step},
};

/// The keys that lead to a value, and its JSON text.
type Member<'p, 'a> = (&'p [Step], &'a str);

impl<'a> Document<'a> {
    pub(super) fn recorded(members: &[(&'a str, &'a str)], max_depth: usize) -> Result<Self, Fault> {
        if let Some((_, whole)) = members.iter().find(|(path, _)| *path == EVERYTHING) {
            return Self::parse(Json::Text(whole), max_depth);
        }
        let paths = members.iter().map(|(path, _)| Path::parse(path)).collect::<Result<Vec<_>, _>>()?;
        let members: Vec<_> = paths.iter().zip(members).map(|(path, (_, json))| (&*path.steps, *json)).collect();
        let mut document = Self::default();
        Builder::new(&mut document, max_depth, false).partial_object(Key::NONE, &members)?;
        Ok(document)
    }
}

impl<'a> Builder<'_, 'a> {
    fn partial_object(&mut self, key: Key<'a>, members: &[Member<'_, 'a>]) -> Result<(), Fault> {
        let mut object: Open = self.open(key, Value::OBJECT)?;
        let at = self.document.nodes.len() - 1;
        for (index, (steps, _)) in members.iter().enumerate() {
            let is_under = |(other, _): &&Member<'_, 'a>| other.first() == steps.first();
            let (Some(Step::Key(name)), None) = (steps.first(), members.iter().take(index).find(is_under)) else {
                continue;
            };
            let inner: Vec<_> =
                members.iter().filter(is_under).filter_map(|(steps, json)| Some((steps.get(1..)?, *json))).collect();
            let name = self.document.keep(&name.name);
            let key = self.key(&mut object, name);
            match inner.iter().find(|(rest, _)| rest.is_empty()) {
                Some((_, json)) => self.read_value(key, json)?,
                None => self.partial_object(key, &inner)?,
            }
        }
        self.close(object)?;
        if let Some(Value::Object { partial, .. }) = self.document.nodes.get_mut(at).map(|node| &mut node.value) {
            *partial = true;
        }
        Ok(())
    }
}
