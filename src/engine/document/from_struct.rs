//! Builds a document from an encoded `google.protobuf.Struct`.

use super::{
    Fault, Str, Value,
    build::{Builder, Key},
    wire::{MAP_KEY, MAP_VALUE, Wire, field_numbers, fields},
};

field_numbers! {
    mod object of "google.protobuf.Struct" {
        FIELDS = 1,
    }
}

field_numbers! {
    mod list of "google.protobuf.ListValue" {
        VALUES = 1,
    }
}

field_numbers! {
    mod value of "google.protobuf.Value" {
        NULL_VALUE = 1,
        NUMBER_VALUE = 2,
        STRING_VALUE = 3,
        BOOL_VALUE = 4,
        STRUCT_VALUE = 5,
        LIST_VALUE = 6,
    }
}

fn malformed() -> Fault {
    "not a well-formed Struct in UTF-8".into()
}

impl<'a> Builder<'_, 'a> {
    pub(crate) fn read_struct(mut self, message: &'a [u8]) -> Result<(), Fault> {
        self.object(Key::NONE, message)
    }

    fn object(&mut self, key: Key<'a>, message: &'a [u8]) -> Result<(), Fault> {
        let mut object = self.open(key, Value::OBJECT)?;
        for entry in repeated(message, object::FIELDS) {
            let (key, value) = entry.and_then(map_entry).ok_or_else(malformed)?;
            self.value(self.key(&mut object, Str::Lent(key)), value)?;
        }
        self.close(object)
    }

    fn list(&mut self, key: Key<'a>, message: &'a [u8]) -> Result<(), Fault> {
        let list = self.open(key, Value::List)?;
        repeated(message, list::VALUES)
            .try_for_each(|element| self.value(Key::NONE, element.ok_or_else(malformed)?))?;
        self.close(list)
    }

    fn value(&mut self, key: Key<'a>, message: &'a [u8]) -> Result<(), Fault> {
        let mut kinds = fields(message);
        // Decoders merge a value that is set twice in differing ways, so that is refused.
        let value = match (kinds.next(), kinds.next()) {
            (None | Some(Some((value::NULL_VALUE, Wire::Varint(_)))), None) => Value::Null,
            (Some(Some((value::NUMBER_VALUE, Wire::Double(number)))), None) => Value::Double(number),
            (Some(Some((value::STRING_VALUE, text))), None) => {
                Value::Text(Str::Lent(text.text().ok_or_else(malformed)?))
            }
            (Some(Some((value::BOOL_VALUE, Wire::Varint(flag)))), None) => Value::Bool(flag != 0),
            (Some(Some((value::STRUCT_VALUE, Wire::Bytes(object)))), None) => return self.object(key, object),
            (Some(Some((value::LIST_VALUE, Wire::Bytes(list)))), None) => return self.list(key, list),
            _ => return Err(malformed()),
        };
        self.push(key, value);
        Ok(())
    }
}

/// The elements of a message whose only field is a repeated message.
fn repeated(message: &[u8], wanted: u32) -> impl Iterator<Item = Option<&[u8]>> {
    fields(message).map(move |field| field.filter(|(number, _)| *number == wanted)?.1.bytes())
}

fn map_entry(entry: &[u8]) -> Option<(&str, &[u8])> {
    let (mut key, mut value) = (None, None);
    for field in fields(entry) {
        match field? {
            (MAP_KEY, text) if key.is_none() => key = Some(text.text()?),
            (MAP_VALUE, Wire::Bytes(bytes)) if value.is_none() => value = Some(bytes),
            _ => return None,
        }
    }
    Some((key.unwrap_or_default(), value.unwrap_or_default()))
}
