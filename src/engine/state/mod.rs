//! What Remit remembers across calls. This is plain data: the ledger makes it durable.

pub mod table;

use self::table::{Row, Stored, Table, Visit};
use crate::model::{text::quoted, time::Millis};

/// A key in a store, and its value unless it was deleted. Keys are short and hold no NUL.
pub type Record = (String, Option<Vec<u8>>);

/// A challenge that has earned its passport, kept until it would have expired anyway.
#[derive(Debug)]
pub struct Spent(pub Millis);

impl Row for Spent {
    const TABLE: &'static str = "challenge";

    fn encode(&self) -> Vec<u8> {
        self.0.0.to_be_bytes().into()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self(Millis(i64::from_be_bytes(bytes.try_into().ok()?))))
    }

    fn expires(&self) -> Millis {
        self.0
    }
}

#[derive(Debug, Default)]
pub struct State {
    pub challenges: Table<Spent>,
}

impl State {
    fn tables(&mut self) -> [&mut dyn Stored; 1] {
        [&mut self.challenges]
    }

    /// Takes in changes that are already stored.
    pub fn load(&mut self, records: Vec<Record>) -> Result<(), String> {
        records.iter().try_for_each(|(name, bytes)| {
            let loaded = name.split_once('/').and_then(|(table, key)| {
                self.tables().into_iter().find(|it| it.name() == table)?.load(key, bytes.as_deref())
            });
            loaded.ok_or_else(|| format!("the entry {} is damaged", quoted(name)))
        })
    }

    pub fn has_changes(&mut self) -> bool {
        self.tables().iter().any(|table| table.has_changes())
    }

    /// What has changed since this was last called.
    pub fn take_changes(&mut self) -> Vec<Record> {
        self.collect(|table, visit| table.take_changes(visit))
    }

    pub fn records(&mut self) -> Vec<Record> {
        self.collect(|table, visit| table.each(visit))
    }

    fn collect(&mut self, read: fn(&mut dyn Stored, Visit<'_>)) -> Vec<Record> {
        let mut records = Vec::new();
        for table in self.tables() {
            let name = table.name();
            read(table, &mut |key, bytes| records.push((format!("{name}/{key}"), bytes)));
        }
        records
    }

    pub fn next_expiry(&mut self) -> Millis {
        self.tables().iter().map(|table| table.next_expiry()).min().unwrap_or(Millis::NEVER)
    }

    /// Forgets some of what has expired: a little at a time, since calls wait meanwhile.
    pub fn sweep(&mut self, now: Millis) {
        self.tables().into_iter().for_each(|table| table.sweep(now, 2000));
    }
}
