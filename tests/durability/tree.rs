//! Folders as values, to copy them and to see that nothing in them has changed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

#[derive(Clone, PartialEq)]
pub struct Tree(pub BTreeMap<PathBuf, Vec<u8>>);

impl Tree {
    /// Every file but the locks, which hold nothing.
    pub fn read(root: &Path) -> Self {
        let files = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file());
        let files = files.filter(|file| file.path().extension().is_none_or(|extension| extension != "lock"));
        Self(
            files
                .map(|file| (file.path().strip_prefix(root).unwrap().into(), fs::read(file.path()).unwrap()))
                .collect(),
        )
    }

    /// Replaces all that is in `root`.
    pub fn write(&self, root: &Path) {
        let _ = fs::remove_dir_all(root);
        for (name, content) in &self.0 {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), content).unwrap();
        }
    }

    pub fn file(&mut self, name: &str) -> &mut Vec<u8> {
        self.0.get_mut(Path::new(name)).expect(name)
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|path, _| !path.starts_with(name));
    }

    /// Flips a bit where `text` last stands in the file.
    pub fn flip_in(&mut self, name: &str, text: &str) {
        let file = self.file(name);
        let at = file.windows(text.len()).rposition(|window| window == text.as_bytes()).expect(text);
        file[at] ^= 4;
    }
}
