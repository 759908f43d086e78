//! Which connections may stay.
//!
//! A connection is a stranger until it shows a valid key. Some seats are only ever strangers', and a newcomer takes
//! the seat of the oldest stranger, so nobody can keep an admin or a health check from connecting. When the other
//! seats are full, a key with few of them takes one from the key with the most, whose connection is a stranger again.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, atomic::AtomicUsize},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use futures_util::future::AbortHandle;
use parking_lot::Mutex;

use super::budget::{Account, Budget};
use crate::{engine::registry::compiled::api_key::ApiKey, model::names::ids::Name};

const MAX_STRANGERS: usize = 1024;
/// How long a new connection has to show its key before a newer one may take its seat.
const GRACE: Duration = Duration::from_millis(500);

struct Occupant {
    since: Instant,
    close: AbortHandle,
}

/// By seat number, and so oldest first.
type Occupants = BTreeMap<u64, Occupant>;

#[derive(Default)]
struct Seating {
    next_number: u64,
    strangers: Occupants,
    by_key: HashMap<Name, Occupants>,
    /// How many there are in `by_key`.
    keyed: usize,
}

impl Seating {
    fn remove_keyed(&mut self, key_id: &Name, number: u64) -> Option<Occupant> {
        let occupants = self.by_key.get_mut(key_id)?;
        let removed = occupants.remove(&number)?;
        if occupants.is_empty() {
            self.by_key.remove(key_id);
        }
        self.keyed -= 1;
        Some(removed)
    }

    /// Frees a seat of the key with the most, unless that would leave it with fewer than `key_id`.
    fn make_room_for(&mut self, key_id: &Name) -> Option<()> {
        let own = self.by_key.get(key_id).map_or(0, Occupants::len);
        let (largest, occupants) = self.by_key.iter().max_by_key(|(_, occupants)| occupants.len())?;
        let (newest, _) = occupants.last_key_value().filter(|_| occupants.len() > own + 1)?;
        let (largest, newest) = (largest.clone(), *newest);
        let unseated = self.remove_keyed(&largest, newest)?;
        self.strangers.insert(newest, unseated);
        Some(())
    }
}

pub(crate) struct Seats {
    total: usize,
    seating: Mutex<Seating>,
}

impl Seats {
    pub(crate) fn new(total: usize) -> Self {
        Self { total, seating: Mutex::default() }
    }

    /// Seats a new connection, which `close` closes. While this waits, later ones queue in the kernel.
    pub(crate) async fn take(self: &Arc<Self>, close: AbortHandle) -> Seat {
        loop {
            match self.try_take(&close) {
                Ok(number) => {
                    return Seat {
                        seats: self.clone(),
                        number,
                        holder: OnceLock::new(),
                        account: OnceLock::new(),
                        probes: AtomicUsize::new(0),
                    };
                }
                Err(pause) => tokio::time::sleep(pause).await,
            }
        }
    }

    /// A seat's number, or else how long to wait before trying again.
    fn try_take(&self, close: &AbortHandle) -> Result<u64, Duration> {
        const LOOK_AGAIN: Duration = Duration::from_millis(5);
        let mut seating = self.seating.lock();
        let strangers = seating.strangers.len();
        if strangers >= MAX_STRANGERS || strangers + seating.keyed >= self.total {
            let oldest = seating.strangers.first_entry().filter(|oldest| oldest.get().since.elapsed() >= GRACE);
            oldest.ok_or(LOOK_AGAIN)?.remove().close.abort();
            tracing::debug!("closed a connection to make room for a new one");
        }
        let number = seating.next_number;
        seating.next_number += 1;
        seating.strangers.insert(number, Occupant { since: Instant::now(), close: close.clone() });
        Ok(number)
    }

    /// If there is no seat for this key, the connection is served all the same, for as long as it keeps its own.
    fn promote(&self, number: u64, key_id: &Name) {
        let for_strangers_only = (self.total / 100).clamp(1, MAX_STRANGERS);
        let mut seating = self.seating.lock();
        if seating.keyed >= self.total - for_strangers_only && seating.make_room_for(key_id).is_none() {
            return;
        }
        if let Some(occupant) = seating.strangers.remove(&number) {
            seating.by_key.entry(key_id.clone()).or_default().insert(number, occupant);
            seating.keyed += 1;
        }
    }
}

/// One connection's place, given back when this is dropped.
pub(crate) struct Seat {
    seats: Arc<Seats>,
    number: u64,
    /// The first valid key or token that it showed.
    holder: OnceLock<Name>,
    /// Of that key.
    account: OnceLock<Arc<Account>>,
    /// How many health checks it has in flight.
    pub probes: AtomicUsize,
}

impl Seat {
    #[inline]
    pub(crate) fn has_shown_a_key(&self) -> bool {
        self.account.get().is_some()
    }

    /// Stops being a stranger's. Only the first call counts.
    pub(crate) fn promote(&self, holder: impl FnOnce() -> Name) {
        self.holder.get_or_init(|| {
            let holder = holder();
            self.seats.promote(self.number, &holder);
            holder
        });
    }

    /// The account of a valid key that has come on this connection. Most connections use one key, and take no lock.
    #[inline]
    pub(crate) fn account_of(&self, key: &ApiKey, budget: &Budget) -> Arc<Account> {
        let first = self.account.get_or_init(|| {
            self.promote(|| key.id.clone());
            budget.account_of(key)
        });
        if first.is_of(key) { first.clone() } else { budget.account_of(key) }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut seating = self.seats.seating.lock();
        seating.strangers.remove(&self.number);
        if let Some(holder) = self.holder.get() {
            seating.remove_keyed(holder, self.number);
        }
    }
}
