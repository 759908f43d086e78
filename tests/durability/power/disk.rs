//! A disk that keeps only what was synced. `disk.c` is its other half.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use tempfile::TempDir;

use crate::support::{Launch, Server};

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("disk.so");
    let draft = library.with_extension(std::process::id().to_string());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/durability/power/disk.c");
    let built = Command::new("cc").args(["-shared", "-fPIC", "-O1", "-pthread", source, "-o"]).arg(&draft).status();
    assert!(built.unwrap().success());
    fs::rename(draft, &library).unwrap();
    library
});

pub struct Disk(TempDir);

impl Disk {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        for name in ["synced", "held"] {
            fs::create_dir(dir.path().join(name)).unwrap();
        }
        Self(dir)
    }

    /// What puts a process on this disk.
    pub fn env(&self) -> [(String, String); 2] {
        [("LD_PRELOAD", &**LIBRARY), ("TEST_DISK", self.0.path())]
            .map(|(name, path)| (name.into(), path.to_str().unwrap().into()))
    }

    pub fn launch(&self) -> Launch {
        Launch { env: self.env().into(), ..Launch::default() }
    }

    /// Fails the syncs of the paths that match `pattern`, and no others.
    pub fn fail(&self, pattern: &str) {
        fs::write(self.0.path().join("failing"), pattern).unwrap();
    }

    /// As if the syncs of the paths that match `pattern`, and no others, were not in the code.
    pub fn ignore(&self, pattern: &str) {
        fs::write(self.0.path().join("ignored"), pattern).unwrap();
    }

    /// The path of each sync so far.
    pub fn syncs(&self) -> Vec<String> {
        fs::read_to_string(self.0.path().join("trace")).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// A server, not started, on what a power cut would leave of the folder around `server`'s data directory.
    pub fn after_power_cut(&self, server: &Server) -> Server {
        let copy = Launch::default().prepare();
        let root = fs::metadata(server.data_dir().parent().unwrap()).unwrap().ino();
        self.copy_folder(&root.to_string(), copy.data_dir().parent().unwrap());
        copy
    }

    fn copy_folder(&self, inode: &str, to: &Path) {
        let synced = |inode: &str| fs::read(self.0.path().join("synced").join(inode)).unwrap_or_default();
        fs::create_dir_all(to).unwrap();
        for line in String::from_utf8(synced(inode)).unwrap().lines() {
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                [inode, "d", name] => self.copy_folder(inode, &to.join(name)),
                [inode, _, name] => fs::write(to.join(name), synced(inode)).unwrap(),
                _ => panic!("{line}"),
            }
        }
    }
}
