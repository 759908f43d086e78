//! Runs an admin write, at most once for each `Idempotency-Key`.

use std::time::Duration;

use prost::Message;
use sha2::{Digest, Sha256};

use crate::{
    control::{Caller, Control, registry::Written, require_any},
    model::{Error, Result, error::Doing, names::scope::Scope, pb, time::Millis},
    policy::{kinds::Reply, transaction::Transaction, warnings},
};

const KEPT_FOR: Duration = Duration::from_hours(24);

/// An admin write, as the edges name it.
pub struct Write<Q, R> {
    pub name: &'static str,
    /// A caller needs one of these to try it. What it changes may call for more.
    pub scopes: &'static [Scope],
    pub run: fn(&mut Transaction<'_>, Q) -> Result<R>,
}

impl Control {
    pub async fn write<Q: Message + 'static, R: Reply>(
        &self,
        caller: Caller,
        write: Write<Q, R>,
        request: Q,
    ) -> Result<R> {
        require_any(&caller.key, write.scopes)?;
        let receipt = receipt(&caller, write.name, &request);
        Ok(self.write_once(caller, receipt, move |transaction| (write.run)(transaction, request)).await?.0)
    }

    /// The reply, and whether it is that of an earlier request.
    pub async fn write_once<R: Reply>(
        &self,
        caller: Caller,
        receipt: Option<pb::Receipt>,
        run: impl FnOnce(&mut Transaction<'_>) -> Result<R> + Send + 'static,
    ) -> Result<(R, bool)> {
        let run = move |transaction: &mut Transaction<'_>| {
            let mut reply = run(transaction)?;
            reply.set_widens(transaction.widens());
            Ok(reply)
        };
        let written = self.registry.write(caller, move |transaction| match receipt {
            Some(receipt) => once(transaction, receipt, run),
            None => run(transaction).map(|reply| (reply, false)),
        });
        let Written { value: (mut reply, is_replay), revision, warnings } = written.await?;
        if !is_replay {
            reply.stamp(revision, warnings::for_reply(&warnings));
        }
        Ok((reply, is_replay))
    }
}

/// What identifies this request, if the caller sent an `Idempotency-Key`.
pub(crate) fn receipt(caller: &Caller, operation: &str, request: &impl Message) -> Option<pb::Receipt> {
    caller.idempotency_key.as_ref().map(|key| pb::Receipt {
        id: hex::encode(Sha256::digest([caller.key.id.as_str(), key].join("/"))),
        request_sha256: Sha256::new_with_prefix(operation).chain_update(request.encode_to_vec()).finalize().to_vec(),
        ..Default::default()
    })
}

/// The receipt is stored in the same atomic write as the change, so a retry after a crash finds both or neither.
fn once<R: Reply>(
    transaction: &mut Transaction<'_>,
    receipt: pb::Receipt,
    run: impl FnOnce(&mut Transaction<'_>) -> Result<R>,
) -> Result<(R, bool)> {
    let earlier = transaction.draft.get::<pb::Receipt>(&receipt.id);
    if let Some(earlier) = earlier.filter(|earlier| Millis::expiry(earlier.expires_at) > transaction.now) {
        if earlier.request_sha256 != receipt.request_sha256 {
            return Err(Error::invalid("Idempotency-Key", "was already used for a different request"));
        }
        return Ok((R::decode(earlier.reply.as_slice()).doing("read the earlier reply")?, true));
    }
    let reply = run(transaction)?;
    let mut kept = reply.clone();
    kept.forget_secrets();
    kept.stamp(
        transaction.draft.revision,
        warnings::for_reply(&[&*transaction.report.warnings, &transaction.report.notes].concat()),
    );
    let expires_at = Some((transaction.now + KEPT_FOR).into());
    transaction.put(pb::Receipt { reply: kept.encode_to_vec(), expires_at, ..receipt }, true);
    Ok((reply, false))
}
