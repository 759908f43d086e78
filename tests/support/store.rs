//! Changing a stopped server's store behind its back.

use super::Server;

impl Server {
    /// Edits each value whose key starts with `prefix`.
    pub fn edit_store(&self, prefix: impl AsRef<[u8]>, mut edit: impl FnMut(&mut Vec<u8>)) {
        let dir = self.data_dir().join("store");
        let db = sled::Config::new().path(&dir).flush_every_ms(None).open().unwrap();
        let found: Vec<_> = db.scan_prefix(prefix).map(Result::unwrap).collect();
        assert!(!found.is_empty());
        for (key, value) in found {
            let mut value = value.to_vec();
            edit(&mut value);
            db.insert(key, value).unwrap();
        }
        db.flush().unwrap();
        drop(db);
        // sled's threads let go of its lock a little after the drop.
        let file = std::fs::File::open(dir.join("db")).unwrap();
        file.lock().and_then(|()| file.unlock()).unwrap();
    }
}
