//! An entry as its parts: each field, and each grant, authorization or label by itself.
//!
//! Parts are cut from the entry's encoding, and encoded messages merge by concatenation. So a field that is added
//! later is a part too, and is never left out of a comparison.

use foldhash::HashMap;
use prost::{
    DecodeError,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field},
};
use prost_reflect::MessageDescriptor;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::model::{
    names::ids::Name,
    schema::{self, resource::Stored},
    text::quoted,
};

/// How a field is cut up.
enum Cut {
    Whole,
    /// A part for each text in the list.
    ByText,
    /// A part for each grant or map entry, named by its first field.
    ByKey,
    /// A part for each of the message's own fields.
    ByField(MessageDescriptor),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PartName {
    pub field: Name,
    /// Which of the field's members, unless the part is the whole field.
    pub member: Option<Name>,
}

impl PartName {
    /// Whether having it lets an agent do something, so that taking it away is a revocation.
    pub fn is_permission(&self) -> bool {
        ["tools", "capabilities", "identities", "dependencies", "lifts"].contains(&self.field.as_str())
    }

    pub fn member(&self) -> &str {
        self.member.as_deref().unwrap_or_default()
    }

    /// The high half of a [`Digest`]. It is stored, so it never changes.
    pub fn digest(&self) -> u32 {
        xxh3_64_with_seed(self.member().as_bytes(), xxh3_64(self.field.as_bytes())) as u32
    }
}

impl std::fmt::Display for PartName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.member {
            Some(member) => write!(f, "{} in {}", quoted(member), self.field),
            None => f.write_str(&self.field),
        }
    }
}

/// 32 bits for a part's name, then 32 for its value.
pub(crate) type Digest = u64;

/// Stands for there being no part of this name. No value has this digest.
pub(crate) fn digest_of_absence(name: u32) -> Digest {
    u64::from(name) << 32
}

pub(crate) fn name_in(digest: Digest) -> u32 {
    (digest >> 32) as u32
}

pub(crate) fn digest(name: &PartName, value: &[u8]) -> Digest {
    digest_of_absence(name.digest()) | u64::from((xxh3_64(value) as u32).max(1))
}

/// One entry's parts, in their order.
#[derive(Default)]
pub(crate) struct Parts {
    parts: Vec<(PartName, Vec<u8>)>,
    positions: HashMap<PartName, usize>,
}

impl Parts {
    pub(crate) fn get(&self, name: &PartName) -> Option<&[u8]> {
        self.parts.get(*self.positions.get(name)?).map(|(_, value)| value.as_slice())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&PartName, &[u8])> {
        self.parts.iter().map(|(name, value)| (name, value.as_slice()))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &PartName> {
        self.parts.iter().map(|(name, _)| name)
    }

    /// Sorted.
    pub(crate) fn digests(&self) -> Vec<Digest> {
        let mut digests: Vec<_> = self.iter().map(|(name, value)| digest(name, value)).collect();
        digests.sort_unstable();
        digests
    }

    fn add(&mut self, field: &Name, member: Option<Name>, encoded: &[u8]) {
        let name = PartName { field: field.clone(), member };
        let position = *self.positions.entry(name.clone()).or_insert(self.parts.len());
        match self.parts.get_mut(position) {
            Some((_, value)) => value.extend(encoded),
            None => self.parts.push((name, encoded.to_vec())),
        }
    }
}

/// How the entries of one kind are cut up, by field number.
pub(crate) struct Layout(HashMap<u32, (Name, Cut)>);

impl Layout {
    pub(crate) fn of<T: Stored>() -> Self {
        let message = schema::descriptor::<T>();
        let fields = message.fields().map(|field| {
            let cut = match (field.name(), field.kind().as_message()) {
                ("capabilities" | "labels", _) => Cut::ByKey,
                ("then", Some(effect)) => Cut::ByField(effect.clone()),
                // These lists mean something only as a whole.
                ("command" | "per", _) => Cut::Whole,
                (_, None) if field.is_list() => Cut::ByText,
                _ => Cut::Whole,
            };
            // Where an entry has one field or the other, both are one part.
            let name = match field.name() {
                "max_json" => "max",
                "url" | "command" => "url or command",
                name => name,
            };
            (field.number(), (name.into(), cut))
        });
        Self(fields.collect())
    }

    pub(crate) fn cut<T: Stored>(&self, entry: &T) -> Parts {
        let mut parts = Parts::default();
        for field in fields(&entry.encode_to_vec()) {
            let Some((name, cut)) = self.0.get(&field.number) else { continue };
            match cut {
                Cut::Whole => parts.add(name, None, field.encoded),
                Cut::ByText => parts.add(name, Some(text(field.content)), field.encoded),
                Cut::ByKey => {
                    let key = fields(field.content).find(|inner| inner.number == 1);
                    parts.add(name, Some(key.map(|key| text(key.content)).unwrap_or_default()), field.encoded);
                }
                Cut::ByField(message) => {
                    for inner in fields(field.content) {
                        let member = message.get_field(inner.number).map(|it| it.name().into());
                        parts.add(name, member, &nested(field.number, inner.encoded));
                    }
                }
            }
        }
        parts
    }
}

/// The entry that has these parts.
pub(crate) fn join<'a, T: Stored>(values: impl Iterator<Item = &'a [u8]>) -> Result<T, DecodeError> {
    T::decode(values.collect::<Vec<_>>().concat().as_slice())
}

/// One field of an encoded message.
struct Field<'a> {
    number: u32,
    /// With its number and length.
    encoded: &'a [u8],
    /// Without them.
    content: &'a [u8],
}

fn fields(mut rest: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        let start = rest;
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let mut content = rest;
        skip_field(wire_type, number, &mut rest, DecodeContext::default()).ok()?;
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut content).ok()?;
        }
        let (encoded, content) = (start.get(..start.len() - rest.len())?, content.get(..content.len() - rest.len())?);
        Some(Field { number, encoded, content })
    })
}

fn nested(number: u32, content: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut encoded);
    encode_varint(content.len() as u64, &mut encoded);
    encoded.extend(content);
    encoded
}

fn text(bytes: &[u8]) -> Name {
    String::from_utf8_lossy(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::pb;

    #[test]
    fn an_entry_is_cut_into_members_and_joined_again() {
        let agent = pb::Agent {
            name: "support".into(),
            labels: [("team".into(), "care".into())].into(),
            capabilities: vec![pb::Grant { r#ref: "a.b".into(), config_json: "{}".into(), config: None }],
            tools: vec!["x".into(), "y".into()],
            ..Default::default()
        };
        let parts = Layout::of::<pb::Agent>().cut(&agent);
        let names: Vec<_> = parts.names().map(PartName::to_string).collect();
        assert_eq!(
            names,
            ["name", r#""team" in labels"#, r#""a.b" in capabilities"#, r#""x" in tools"#, r#""y" in tools"#]
        );
        assert_eq!(join(parts.iter().map(|(_, value)| value)), Ok(agent));
    }

    #[test]
    fn a_decision_and_its_reason_are_parts_of_their_own() {
        let then = pb::Effect { decision: pb::Decision::Block.into(), reason: "No.".into() };
        let rule = pb::Rule { id: "r".into(), then: Some(then), ..Default::default() };
        let parts = Layout::of::<pb::Rule>().cut(&rule);
        assert_eq!(parts.names().map(PartName::member).collect::<Vec<_>>(), ["", "decision", "reason"]);
        assert_eq!(join(parts.iter().map(|(_, value)| value)), Ok(rule));
    }

    /// Were these to change, every file would seem edited, and would undo every revocation.
    #[test]
    fn digests_are_those_that_stores_hold() {
        let agent = pb::Agent { tools: vec!["refund".into()], ..Default::default() };
        assert_eq!(Layout::of::<pb::Agent>().cut(&agent).digests(), [11826031426568903951]);
    }
}
