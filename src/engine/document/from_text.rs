//! Builds a document from JSON text.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};

use super::{Builder, Fault, Node, Value};

struct Reader<'a> {
    source: &'a str,
    parser: Jiter<'a>,
    builder: Builder<'a>,
}

enum Stop {
    Syntax(JiterError),
    Refused(Fault),
}

impl From<JiterError> for Stop {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Refused(fault)
    }
}

impl<'a> Builder<'a> {
    pub(super) fn read_text(self, source: &'a str) -> Result<Vec<Node<'a>>, Fault> {
        let mut reader = Reader { source, parser: Jiter::new(source.as_bytes()), builder: self };
        match reader.document() {
            Ok(()) => Ok(reader.builder.nodes),
            Err(Stop::Refused(fault)) => Err(fault),
            Err(Stop::Syntax(error)) => Err(format!("not valid JSON: {}", error.description(&reader.parser))),
        }
    }
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Result<(), Stop> {
        if self.parser.peek()? != Peek::Object {
            return Err(Stop::Refused("must be a JSON object".into()));
        }
        self.object("".into())?;
        Ok(self.parser.finish()?)
    }

    #[inline(always)]
    fn value(&mut self, key: Cow<'a, str>, peek: Peek) -> Result<(), Stop> {
        let value = match peek {
            Peek::String => Value::Text(lend(self.source, self.parser.known_str()?)),
            Peek::Object => return self.object(key),
            Peek::Array => return self.list(key),
            Peek::Null => self.parser.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Bool(self.parser.known_bool(peek)?),
            _ => {
                let start = self.parser.current_index();
                self.parser.known_number_bytes(peek)?;
                Value::Number(self.source.get(start..self.parser.current_index()).unwrap_or_default().into())
            }
        };
        self.builder.push(key, value);
        Ok(())
    }

    fn object(&mut self, key: Cow<'a, str>) -> Result<(), Stop> {
        let start = self.builder.open(key, Value::Object { ascii_keys: true })?;
        let mut next = self.parser.known_object()?;
        while let Some(key) = next {
            let key = lend(self.source, key);
            let peek = self.parser.peek()?;
            self.value(key, peek)?;
            next = self.parser.next_key()?;
        }
        Ok(self.builder.close(start)?)
    }

    fn list(&mut self, key: Cow<'a, str>) -> Result<(), Stop> {
        let start = self.builder.open(key, Value::List)?;
        let mut next = self.parser.known_array()?;
        while let Some(peek) = next {
            self.value("".into(), peek)?;
            next = self.parser.array_step()?;
        }
        Ok(self.builder.close(start)?)
    }
}

/// The parser lends a string from the source, or from its own buffer if there was an escape.
/// Its address tells which.
#[inline]
fn lend<'a>(source: &'a str, text: &str) -> Cow<'a, str> {
    let offset = text.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
    source.get(offset..offset.wrapping_add(text.len())).map_or_else(|| text.to_owned().into(), Cow::Borrowed)
}
