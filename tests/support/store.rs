//! Changing a stopped server's store behind its back.

use std::{fs::File, path::Path};

use remit::internals::storage::{Commit, SledStore, Store};

use super::Server;

impl Server {
    /// Edits each value whose key in sled starts with `prefix`.
    pub fn edit_store(&self, prefix: impl AsRef<[u8]>, edit: impl FnMut(&mut Vec<u8>)) {
        let dir = self.data_dir().join("store");
        wait_until_closed(&dir);
        match prefix.as_ref().strip_prefix(b"r") {
            Some(prefix) => edit_records(&dir, prefix, edit),
            None => edit_in_sled(&dir, prefix.as_ref(), edit),
        }
        wait_until_closed(&dir);
    }
}

/// As a commit, since a store whose records do not match their digest is refused.
fn edit_records(dir: &Path, prefix: &[u8], mut edit: impl FnMut(&mut Vec<u8>)) {
    let store = SledStore::open(dir).unwrap();
    let mut stored = store.load().unwrap();
    stored.records.retain(|(key, _)| key.as_bytes().starts_with(prefix));
    assert!(!stored.records.is_empty());
    stored.records.iter_mut().for_each(|(_, value)| edit(value.as_mut().unwrap()));
    let mut commit = Some(Commit { head: stored.head, records: stored.records, events: Vec::new() });
    store.write(stored.head, &mut |_| Ok(commit.take())).unwrap();
}

fn edit_in_sled(dir: &Path, prefix: &[u8], mut edit: impl FnMut(&mut Vec<u8>)) {
    let db = sled::Config::new().path(dir).flush_every_ms(None).open().unwrap();
    let found: Vec<_> = db.scan_prefix(prefix).map(Result::unwrap).collect();
    assert!(!found.is_empty());
    for (key, value) in found {
        let mut value = value.to_vec();
        edit(&mut value);
        db.insert(key, value).unwrap();
    }
    db.flush().unwrap();
}

/// sled's threads let go of its lock a little after the drop.
fn wait_until_closed(dir: &Path) {
    let file = File::open(dir.join("db")).unwrap();
    file.lock().and_then(|()| file.unlock()).unwrap();
}
