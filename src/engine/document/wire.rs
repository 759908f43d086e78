//! Reads and writes protobuf fields in place.
//!
//! Generated decoders copy every string, and fail a whole stream on one bad message: invalid UTF-8, or a
//! `Struct` nested past their own limit. A decision needs neither the copies nor the broken stream.

use prost::encoding::{WireType, decode_key, decode_varint, encode_varint};

/// The fields of an entry of any map.
pub(crate) const MAP_KEY: u32 = 1;
pub(crate) const MAP_VALUE: u32 = 2;

/// Names the numbers of a message's fields, with a test that holds them against the descriptors.
macro_rules! field_numbers {
    ($visibility:vis mod $module:ident of $message:literal { $($name:ident = $number:literal,)* }) => {
        $visibility mod $module {
            $(pub(crate) const $name: u32 = $number;)*

            #[test]
            fn the_numbers_are_those_of_the_schema() {
                let message = $crate::model::schema::POOL.get_message_by_name($message).unwrap();
                $(
                    let field = message.get_field_by_name(&stringify!($name).to_lowercase());
                    assert_eq!(field.map(|field| field.number()), Some($name), stringify!($name));
                )*
            }
        }
    };
}
pub(crate) use field_numbers;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    Double(f64),
    Fixed32,
}

/// The fields of one message. An item is `None` where the message is malformed.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = Option<(u32, Wire<'_>)>> {
    std::iter::from_fn(move || (!message.is_empty()).then(|| next_field(&mut message)))
}

#[inline(always)]
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, Wire<'a>)> {
    let (number, wire_type) = decode_key(rest).ok()?;
    let value = match wire_type {
        WireType::Varint => Wire::Varint(decode_varint(rest).ok()?),
        WireType::LengthDelimited => {
            let length = usize::try_from(decode_varint(rest).ok()?).ok()?;
            Wire::Bytes(rest.split_off(..length)?)
        }
        WireType::SixtyFourBit => Wire::Double(f64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)),
        WireType::ThirtyTwoBit => rest.split_off(..4).map(|_| Wire::Fixed32)?,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    Some((number, value))
}

impl<'a> Wire<'a> {
    #[inline]
    pub(crate) fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    #[inline]
    pub(crate) fn text(self) -> Option<&'a str> {
        simdutf8::basic::from_utf8(self.bytes()?).ok()
    }
}

/// Writes protobuf fields from borrowed values, leaving out those at their default.
pub(crate) struct Writer<'a>(pub &'a mut Vec<u8>);

impl Writer<'_> {
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        match u8::try_from(value) {
            Ok(byte @ ..0x80) => self.0.push(byte),
            _ => encode_varint(value, self.0),
        }
    }

    #[inline(always)]
    pub(crate) fn number(&mut self, field: u32, value: u64) {
        if value != 0 {
            self.present_number(field, value);
        }
    }

    /// Written even when zero, for a field that tells "zero" from "unset".
    #[inline(always)]
    pub(crate) fn present_number(&mut self, field: u32, value: u64) {
        self.varint(u64::from(field) << 3 | WireType::Varint as u64);
        self.varint(value);
    }

    #[inline(always)]
    pub(crate) fn text(&mut self, field: u32, value: &str) {
        if !value.is_empty() {
            self.bytes(field, value.as_bytes());
        }
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self, field: u32, value: &[u8]) {
        self.varint(u64::from(field) << 3 | WireType::LengthDelimited as u64);
        self.varint(value.len() as u64);
        self.0.extend_from_slice(value);
    }

    pub(crate) fn map_entry(&mut self, field: u32, key: &str, value: &str) {
        let mut entry = Vec::new();
        Writer(&mut entry).text(MAP_KEY, key);
        Writer(&mut entry).text(MAP_VALUE, value);
        self.bytes(field, &entry);
    }
}
