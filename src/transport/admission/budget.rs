//! The one budget of bytes in flight, and each caller's share of it.
//!
//! Whatever keeps bytes for a call has a [`Hold`] on its key's [`Account`]. Nothing waits for room, so holds cannot
//! deadlock: one that cannot grow ends its own call. Shares are not fixed. The more that an account holds, the more
//! it must leave free, so there is always room for the next key.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use foldhash::HashMap;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tonic::{Status, body::Body};

use crate::{
    engine::registry::compiled::api_key::ApiKey,
    model::names::{ids::Name, scope::Scope},
};

/// A hold of this size is paid for by what every call is charged on admission, so it touches no shared counter.
pub(crate) const PREPAID_BYTES: usize = 4 << 10;
/// An account that holds no more than this may use the room that is held back.
const MODEST_ACCOUNT_BYTES: usize = 256 << 10;
/// Larger holds are refused sooner, so that a key's small calls go on while its large ones fill its share.
const SMALL_HOLD_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rank {
    Keyless,
    Keyed,
    /// It can take access away, so it must get through.
    Admin,
}

impl Rank {
    #[inline]
    fn of(key: &ApiKey) -> Self {
        use Scope::*;
        let revoking =
            [KeyManage, PolicyManage, AgentManage, AgentManageCapabilities, SessionManage, ToolManage, ToolAuthorize];
        if revoking.into_iter().any(|scope| key.scopes.has(scope)) { Self::Admin } else { Self::Keyed }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this caller has used its share of max_in_flight_size, the budget of bytes in flight; retry, with fewer calls at once"
)]
pub struct NoRoom;

impl From<NoRoom> for Status {
    fn from(no_room: NoRoom) -> Self {
        Self::resource_exhausted(no_room.to_string())
    }
}

struct Pool {
    total: usize,
    used: AtomicUsize,
    /// A bundle or an export may be larger than any share, so one at a time is held outside the budget.
    has_oversized: AtomicBool,
}

pub(crate) struct Budget {
    pool: Arc<Pool>,
    keyless: Arc<Account>,
    accounts: Mutex<HashMap<(Name, Rank), Arc<Account>>>,
}

impl Budget {
    pub(crate) fn new(total: usize) -> Self {
        let pool = Arc::new(Pool { total, used: AtomicUsize::new(0), has_oversized: AtomicBool::new(false) });
        Self { keyless: Account::new(&pool, Name::default(), Rank::Keyless), pool, accounts: Mutex::default() }
    }

    pub(crate) fn used(&self) -> usize {
        self.pool.used.load(Relaxed)
    }

    /// The one account of all callers with no key.
    pub(crate) fn keyless(&self) -> Arc<Account> {
        self.keyless.clone()
    }

    pub(crate) fn account_of(&self, key: &ApiKey) -> Arc<Account> {
        let (rank, mut accounts) = (Rank::of(key), self.accounts.lock());
        if let Some(account) = accounts.get(&(key.id.clone(), rank)) {
            return account.clone();
        }
        // Before the map grows, it forgets the accounts that no call or connection uses.
        if accounts.len() == accounts.capacity() {
            accounts.retain(|_, account| Arc::strong_count(account) > 1);
        }
        let account = Account::new(&self.pool, key.id.clone(), rank);
        accounts.insert((key.id.clone(), rank), account.clone());
        account
    }
}

/// What one key has in flight.
pub(crate) struct Account {
    pool: Arc<Pool>,
    pub key_id: Name,
    rank: Rank,
    held: AtomicUsize,
    /// How many of its unsent replies did not fit.
    overdrafts: AtomicUsize,
    pub unanswered_decisions: AtomicUsize,
    pub unanswered_others: AtomicUsize,
}

impl Account {
    fn new(pool: &Arc<Pool>, key_id: Name, rank: Rank) -> Arc<Self> {
        let (held, overdrafts, unanswered_decisions, unanswered_others) = Default::default();
        Arc::new(Self { pool: pool.clone(), key_id, rank, held, overdrafts, unanswered_decisions, unanswered_others })
    }

    #[inline]
    pub(crate) fn is_of(&self, key: &ApiKey) -> bool {
        self.key_id == key.id && self.rank == Rank::of(key)
    }

    /// How much of the budget must still be free once this account holds `held`, with `hold` of it in one place.
    #[inline]
    fn must_leave(&self, held: usize, hold: usize) -> usize {
        let sixteenth = self.pool.total / 16;
        let held_back = 2 * sixteenth;
        match self.rank {
            Rank::Keyless if held > sixteenth => self.pool.total,
            Rank::Keyless => held_back,
            Rank::Admin if held <= MODEST_ACCOUNT_BYTES => 0,
            Rank::Keyed if held <= MODEST_ACCOUNT_BYTES => sixteenth,
            Rank::Keyed | Rank::Admin if hold <= SMALL_HOLD_BYTES => held_back + held / 4,
            Rank::Keyed | Rank::Admin => held_back + held / 2,
        }
    }

    #[inline]
    fn take(&self, more: usize, hold: usize) -> Result<(), NoRoom> {
        // Checked first too, so that asking for far too much never makes the budget look full to others.
        let fits = |held: usize, used: usize| used + more + self.must_leave(held + more, hold) <= self.pool.total;
        if !fits(self.held.load(Relaxed), self.pool.used.load(Relaxed)) {
            return Err(NoRoom);
        }
        if fits(self.held.fetch_add(more, Relaxed), self.pool.used.fetch_add(more, Relaxed)) {
            return Ok(());
        }
        self.give_back(more);
        Err(NoRoom)
    }

    /// Call this before work whose reply cannot be refused. It fails while earlier replies overdraw the account.
    #[inline]
    pub(crate) fn check_not_overdrawn(&self) -> Result<(), NoRoom> {
        let is_within_share =
            || self.pool.used.load(Relaxed) + self.must_leave(self.held.load(Relaxed), 0) <= self.pool.total;
        if self.overdrafts.load(Relaxed) == 0 || is_within_share() { Ok(()) } else { Err(NoRoom) }
    }

    #[inline]
    fn give_back(&self, bytes: usize) {
        if bytes > 0 {
            self.held.fetch_sub(bytes, Relaxed);
            self.pool.used.fetch_sub(bytes, Relaxed);
        }
    }

    /// A reply that is counted, as `size` bytes, until the last piece of it has been written or dropped.
    #[inline]
    pub(crate) fn count_reply(self: &Arc<Self>, reply: Bytes, size: usize) -> Result<Bytes, NoRoom> {
        if size <= PREPAID_BYTES {
            return Ok(reply);
        }
        let mut hold = Hold::new(self.clone(), Oversize::Allowed);
        hold.resize(size)?;
        Ok(Bytes::from_owner(CountedBytes { bytes: reply, _hold: hold }))
    }

    /// Like [`Self::count_reply`], for work that has had its effect. A refusal would tell the caller to do it again,
    /// so the account is overdrawn if need be, and its next work is refused instead.
    #[inline]
    pub(crate) fn count_owed_reply(self: &Arc<Self>, reply: Bytes, size: usize) -> Bytes {
        if size <= PREPAID_BYTES {
            return reply;
        }
        let mut hold = Hold::new(self.clone(), Oversize::Allowed);
        if hold.resize(size).is_err() {
            self.held.fetch_add(size, Relaxed);
            self.pool.used.fetch_add(size, Relaxed);
            self.overdrafts.fetch_add(1, Relaxed);
            hold.size = Size::Overdrawn(size);
        }
        Bytes::from_owner(CountedBytes { bytes: reply, _hold: hold })
    }
}

struct CountedBytes {
    bytes: Bytes,
    _hold: Hold,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Whether a hold may be the one that is kept outside the budget.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Oversize {
    Refused,
    Allowed,
}

/// Some of an account's bytes, given back when this is dropped.
pub(crate) struct Hold {
    account: Arc<Account>,
    oversize: Oversize,
    size: Size,
}

#[derive(Clone, Copy)]
enum Size {
    Counted(usize),
    Overdrawn(usize),
    Oversized,
}

impl Hold {
    #[inline]
    pub(crate) fn new(account: Arc<Account>, oversize: Oversize) -> Self {
        Self { account, oversize, size: Size::Counted(0) }
    }

    #[inline]
    pub(crate) fn account(&self) -> &Arc<Account> {
        &self.account
    }

    /// An empty hold on the same terms.
    pub(crate) fn another(&self) -> Self {
        Self::new(self.account.clone(), self.oversize)
    }

    /// A body that keeps this hold until it ends.
    pub(crate) fn keep_with(self, body: Body) -> Body {
        // An error is headers alone, and must stay so.
        if http_body::Body::is_end_stream(&body) {
            return body;
        }
        Body::new(body.map_frame(move |frame| {
            let _kept = &self;
            frame
        }))
    }

    /// After a refusal the hold is as it was.
    #[inline]
    pub(crate) fn resize(&mut self, bytes: usize) -> Result<(), NoRoom> {
        let Size::Counted(counted) = self.size else { return Ok(()) };
        let wanted = if bytes <= PREPAID_BYTES { 0 } else { bytes };
        if wanted <= counted {
            self.account.give_back(counted - wanted);
        } else if self.account.take(wanted - counted, wanted).is_err() {
            return self.leave_the_budget(wanted);
        }
        self.size = Size::Counted(wanted);
        Ok(())
    }

    #[cold]
    fn leave_the_budget(&mut self, wanted: usize) -> Result<(), NoRoom> {
        let pool = &self.account.pool;
        let qualifies = self.oversize == Oversize::Allowed && wanted > pool.total / 4;
        if !qualifies || pool.has_oversized.swap(true, Relaxed) {
            return Err(NoRoom);
        }
        self.release();
        self.size = Size::Oversized;
        Ok(())
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        match std::mem::replace(&mut self.size, Size::Counted(0)) {
            Size::Counted(bytes) => self.account.give_back(bytes),
            Size::Overdrawn(bytes) => {
                self.account.give_back(bytes);
                self.account.overdrafts.fetch_sub(1, Relaxed);
            }
            Size::Oversized => self.account.pool.has_oversized.store(false, Relaxed),
        }
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn account(budget: &Budget, id: usize, scope: Scope) -> Arc<Account> {
        budget.account_of(&ApiKey {
            id: id.to_string().into(),
            scopes: [scope].into_iter().collect(),
            ..ApiKey::system()
        })
    }

    fn hold(account: &Arc<Account>, bytes: usize, oversize: Oversize) -> Option<Hold> {
        let mut hold = Hold::new(account.clone(), oversize);
        hold.resize(bytes).ok().map(|()| hold)
    }

    fn flood(account: &Arc<Account>, each: usize) -> Vec<Hold> {
        std::iter::from_fn(|| hold(account, each, Oversize::Refused)).collect()
    }

    #[test]
    fn a_flood_leaves_room_for_other_keys_and_for_its_own_small_calls() {
        let budget = Budget::new(192 * MIB);
        let (greedy, other) = (account(&budget, 1, Scope::Decide), account(&budget, 2, Scope::Decide));
        let holds = [flood(&greedy, 4 * MIB), flood(&budget.keyless(), MIB)];
        assert_eq!(holds.each_ref().map(Vec::len), [28, 12]);
        assert!(hold(&greedy, 8192, Oversize::Refused).is_some());
        assert!(hold(&other, 16 * MIB, Oversize::Refused).is_some());
        drop(holds);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn an_owed_reply_overdraws_its_account_until_it_is_sent() {
        let budget = Budget::new(192 * MIB);
        let greedy = account(&budget, 1, Scope::Decide);
        let _holds = flood(&greedy, 8192);
        let before = budget.used();
        assert!(greedy.count_reply(Bytes::new(), MIB).is_err() && greedy.check_not_overdrawn().is_ok());
        let reply = greedy.count_owed_reply(Bytes::from_static(b"done"), MIB);
        assert!(budget.used() == before + MIB && greedy.check_not_overdrawn().is_err());
        drop(reply);
        assert!(budget.used() == before && greedy.check_not_overdrawn().is_ok());
    }

    #[test]
    fn no_number_of_keys_shuts_an_admin_out() {
        let budget = Budget::new(192 * MIB);
        let _holds: Vec<_> = (0..1000).map(|id| flood(&account(&budget, id, Scope::Decide), 8192)).collect();
        assert!(hold(&account(&budget, 1000, Scope::Decide), 8192, Oversize::Refused).is_none());
        assert!(hold(&account(&budget, 1001, Scope::KeyManage), 8192, Oversize::Refused).is_some());
    }

    #[test]
    fn one_hold_at_a_time_may_be_oversized() {
        let budget = Budget::new(192 * MIB);
        let admin = account(&budget, 1, Scope::PolicyManage);
        assert!(hold(&admin, 200 * MIB, Oversize::Refused).is_none());
        let first = hold(&admin, 200 * MIB, Oversize::Allowed);
        assert!(first.is_some() && hold(&admin, 200 * MIB, Oversize::Allowed).is_none());
        drop(first);
        assert!(hold(&admin, 200 * MIB, Oversize::Allowed).is_some());
    }
}
