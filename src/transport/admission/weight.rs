//! Estimates of the memory that a message takes once it is decoded. Two bytes on the wire can be an entry of
//! hundreds, so the budget is asked for this before anything is decoded.

use prost_reflect::{Kind, MessageDescriptor};

use crate::engine::document::wire::{self, Wire};

/// A field of a generated struct: a `String`, a `Vec`, or less.
const FIELD_BYTES: usize = 24;
const ALLOCATION_BYTES: usize = 16;
/// The first node of a `BTreeMap` has room for eleven entries.
const MAP_BYTES: usize = 640;
const JSON_VALUE_BYTES: usize = 96;
/// prost refuses a message that is nested deeper.
const MAX_DEPTH: usize = 100;

/// It stops counting once it has passed `limit`.
pub(crate) fn of_protobuf(descriptor: &MessageDescriptor, message: &[u8], limit: usize) -> usize {
    let mut scale = Scale { weight: 0, limit };
    scale.add_message(descriptor, message, 0);
    scale.weight
}

/// Each value but the first follows one of these marks. Those inside text are counted too, which errs on the safe side.
pub(crate) fn of_json(text: &[u8]) -> usize {
    let values = text.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    text.len() + values * JSON_VALUE_BYTES
}

struct Scale {
    weight: usize,
    limit: usize,
}

impl Scale {
    fn add_message(&mut self, descriptor: &MessageDescriptor, message: &[u8], depth: usize) {
        self.weight += ALLOCATION_BYTES + descriptor.fields().len() * FIELD_BYTES;
        let (mut previous, mut known) = (0, None);
        for field in wire::fields(message) {
            let Some((number, value)) = field else {
                // prost skips a group, which this reader cannot, so it may yet decode anything that is in here.
                self.weight += message.len() * MAP_BYTES;
                return;
            };
            if self.weight > self.limit {
                return;
            }
            if number != previous {
                let field = descriptor.get_field(number);
                self.weight += if field.as_ref().is_some_and(|field| field.is_map()) { MAP_BYTES } else { 0 };
                (previous, known) = (number, field.map(|field| field.kind()));
            }
            match (&known, value) {
                (None, _) => {}
                (Some(Kind::Message(inner)), Wire::Bytes(bytes)) if depth < MAX_DEPTH => {
                    self.add_message(inner, bytes, depth + 1)
                }
                (Some(Kind::String | Kind::Bytes), Wire::Bytes(bytes)) => {
                    self.weight += FIELD_BYTES + ALLOCATION_BYTES + bytes.len()
                }
                // A packed list of numbers.
                (Some(_), Wire::Bytes(bytes)) => self.weight += bytes.len() * size_of::<u64>(),
                (Some(_), Wire::Varint(_) | Wire::Double(_) | Wire::Fixed32) => self.weight += size_of::<u64>(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::of_protobuf;
    use crate::model::{pb, schema};

    #[test]
    fn empty_entries_weigh_about_what_they_take_also_behind_a_group() {
        let encoded = pb::Bundle { agents: vec![pb::Agent::default(); 1000], ..Default::default() }.encode_to_vec();
        let weigh = |bytes: &[u8]| of_protobuf(&schema::descriptor::<pb::Bundle>(), bytes, usize::MAX);
        let taken = 1000 * size_of::<pb::Agent>();
        assert!((taken * 3 / 4..taken * 2).contains(&weigh(&encoded)), "{} for {taken}", weigh(&encoded));
        let empty_group_100 = [0xa3, 0x06, 0xa4, 0x06];
        assert!(weigh(&[&empty_group_100, encoded.as_slice()].concat()) >= taken);
    }
}
