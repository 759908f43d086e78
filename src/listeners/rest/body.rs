//! Reads a request's body, within its limit and the budget.

use http::{HeaderMap, header::CONTENT_LENGTH};
use http_body_util::BodyExt;
use tonic::{Code, Status, body::Body};

use crate::{
    model::Error,
    transport::{admission::Ticket, buffer::Buffer},
};

#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("its size is over the limit of {0} bytes")]
    TooLarge(usize),
    #[error("it ended early")]
    CutShort,
    /// There is no room for it just now.
    #[error("{}", .0.message())]
    Refused(Status),
}

impl From<Unread> for Error {
    fn from(unread: Unread) -> Self {
        match unread {
            Unread::Refused(status) => status.into(),
            Unread::TooLarge(_) | Unread::CutShort => Self::invalid("body", unread.to_string()),
        }
    }
}

pub(crate) async fn read(headers: &HeaderMap, mut body: Body, ticket: &Ticket) -> Result<Buffer, Unread> {
    let announced = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let expected = announced.unwrap_or(ticket.max_bytes);
    if expected > ticket.max_bytes {
        return Err(Unread::TooLarge(ticket.max_bytes));
    }
    let mut buffer = Buffer::new(ticket.hold());
    while let Some(frame) = body.frame().await {
        let data = match frame {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(status) if status.code() == Code::ResourceExhausted => return Err(Unread::Refused(status)),
            Err(_) => return Err(Unread::CutShort),
        };
        if buffer.bytes().len() + data.len() > ticket.max_bytes {
            return Err(Unread::TooLarge(ticket.max_bytes));
        }
        buffer.append(data, expected).map_err(|no_room| Unread::Refused(no_room.into()))?;
    }
    Ok(buffer)
}
