//! What a document is read from.

/// Open JSON that has not been parsed yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Json<'a> {
    /// The same as `{}`.
    #[default]
    Absent,
    /// The text of a JSON object. Its numbers are exact.
    Text(&'a str),
    /// An encoded `google.protobuf.Struct`.
    Struct(&'a [u8]),
    /// What the decision log kept of it: JSON text, by path.
    Recorded(&'a [(&'a str, &'a str)]),
}

impl Json<'_> {
    /// Whether it is plainly `{}`.
    pub(crate) fn is_empty(self) -> bool {
        matches!(self, Self::Absent | Self::Text("" | "{}") | Self::Struct([]))
    }

    /// Its length in bytes.
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Absent | Self::Recorded(_) => 0,
            Self::Text(text) => text.len(),
            Self::Struct(bytes) => bytes.len(),
        }
    }
}
