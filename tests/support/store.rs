//! Changing a stopped server's store behind its back.

use super::Server;

impl Server {
    /// Edits the first value whose key starts with `prefix`.
    pub fn edit_store(&self, prefix: impl AsRef<[u8]>, edit: impl FnOnce(&mut Vec<u8>)) {
        let dir = self.data_dir().join("store");
        let db = sled::Config::new().path(&dir).flush_every_ms(None).open().unwrap();
        let (key, value) = db.scan_prefix(prefix).next().unwrap().unwrap();
        let mut value = value.to_vec();
        edit(&mut value);
        db.insert(key, value).unwrap();
        db.flush().unwrap();
        drop(db);
        // sled's threads let go of its lock a little after the drop.
        let file = std::fs::File::open(dir.join("db")).unwrap();
        file.lock().and_then(|()| file.unlock()).unwrap();
    }
}
