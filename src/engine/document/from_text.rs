//! Builds a document from JSON text.

use jiter::{Jiter, JiterError, Peek};

use super::{
    Document, Fault, Str, Value,
    build::{Builder, Key},
};

struct Reader<'b, 'd, 'a> {
    source: &'a str,
    parser: Jiter<'a>,
    builder: &'b mut Builder<'d, 'a>,
}

enum Cause {
    Syntax(JiterError),
    Refused(Fault),
}

/// Boxed, so that a result fits a register.
struct Stop(Box<Cause>);

impl From<JiterError> for Stop {
    #[cold]
    fn from(error: JiterError) -> Self {
        Self(Box::new(Cause::Syntax(error)))
    }
}

impl From<Fault> for Stop {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self(Box::new(Cause::Refused(fault)))
    }
}

impl<'a> Builder<'_, 'a> {
    #[inline]
    pub(crate) fn read_text(&mut self, source: &'a str) -> Result<(), Fault> {
        self.read(source, |reader| reader.document())
    }

    /// Adds one value of any type.
    pub(crate) fn read_value(&mut self, key: Key<'a>, source: &'a str) -> Result<(), Fault> {
        self.read(source, |reader| reader.parser.peek().map_err(Stop::from).and_then(|peek| reader.value(key, peek)))
    }

    #[inline(always)]
    fn read(
        &mut self,
        source: &'a str,
        read: impl FnOnce(&mut Reader<'_, '_, 'a>) -> Result<(), Stop>,
    ) -> Result<(), Fault> {
        let mut reader = Reader { source, parser: Jiter::new(source.as_bytes()), builder: self };
        read(&mut reader).map_err(|Stop(cause)| match *cause {
            Cause::Refused(fault) => fault,
            Cause::Syntax(error) => format!("not valid JSON: {}", error.description(&reader.parser)),
        })
    }
}

impl<'a> Reader<'_, '_, 'a> {
    #[inline]
    fn document(&mut self) -> Result<(), Stop> {
        if self.parser.peek()? != Peek::Object {
            return Err(Fault::from("must be a JSON object").into());
        }
        self.object(Key::NONE)?;
        Ok(self.parser.finish()?)
    }

    #[inline(always)]
    fn value(&mut self, key: Key<'a>, peek: Peek) -> Result<(), Stop> {
        let value = match peek {
            Peek::String => Value::Text(lend(self.builder.document, self.source, self.parser.known_str()?)),
            Peek::Object => return self.object(key),
            Peek::Array => return self.list(key),
            Peek::Null => self.parser.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Bool(self.parser.known_bool(peek)?),
            _ => {
                let start = self.parser.current_index();
                self.parser.known_number_bytes(peek)?;
                Value::Number(Str::Lent(self.source.get(start..self.parser.current_index()).unwrap_or_default()))
            }
        };
        self.builder.push(key, value);
        Ok(())
    }

    fn object(&mut self, key: Key<'a>) -> Result<(), Stop> {
        let mut object = self.builder.open(key, Value::OBJECT)?;
        let mut next = self.parser.known_object()?;
        while let Some(key) = next {
            let key = lend(self.builder.document, self.source, key);
            let (key, peek) = (self.builder.key(&mut object, key), self.parser.peek()?);
            self.value(key, peek)?;
            next = self.parser.next_key()?;
        }
        Ok(self.builder.close(object)?)
    }

    fn list(&mut self, key: Key<'a>) -> Result<(), Stop> {
        let list = self.builder.open(key, Value::List)?;
        let mut next = self.parser.known_array()?;
        while let Some(peek) = next {
            self.value(Key::NONE, peek)?;
            next = self.parser.array_step()?;
        }
        Ok(self.builder.close(list)?)
    }
}

/// The parser lends a string from the source, or from its own buffer if there was an escape.
/// Its address tells which.
#[inline(always)]
fn lend<'a>(document: &mut Document<'a>, source: &'a str, text: &str) -> Str<'a> {
    let offset = text.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
    source.get(offset..offset.wrapping_add(text.len())).map_or_else(|| document.keep(text), Str::Lent)
}
