//! Who else can read the data directory, and what git makes of it.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use crate::{
    support::{Launch, Server, assert_mentions, remit, run},
    tree::Tree,
};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hardening/v1/data");

fn with_open_directory() -> Server {
    let server = Launch { shell: Some("umask 0".into()), ..Launch::default() }.prepare();
    fs::create_dir(server.data_dir()).unwrap();
    fs::set_permissions(server.data_dir(), PermissionsExt::from_mode(0o755)).unwrap();
    server
}

/// The paths under `root` that others than their owner have any right to.
fn open_to_others(root: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap);
    let open = entries.filter(|entry| fs::metadata(entry.path()).unwrap().permissions().mode() & 0o077 != 0);
    open.map(|entry| entry.path().strip_prefix(root).unwrap().to_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_directory_that_was_made_beforehand_or_by_format_1_is_closed_and_ignored() {
    for files in [None, Some(Tree::read(Path::new(FORMAT_1)))] {
        let mut server = with_open_directory();
        files.iter().for_each(|files| files.write(&server.data_dir()));
        server.resume();
        server.restart().await;
        assert_eq!(open_to_others(&server.data_dir()), [""; 0]);
        let ignored = fs::read_to_string(server.data_dir().join(".gitignore")).unwrap();
        assert_eq!(ignored.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>(), ["*"]);
    }
}

#[tokio::test]
async fn in_a_directory_that_holds_more_only_remits_own_files_are() {
    let mut server = with_open_directory();
    for path in [server.file("data/notes.md", "mine"), server.file("data/.gitignore", "target")] {
        fs::set_permissions(path, PermissionsExt::from_mode(0o644)).unwrap();
    }
    server.resume();
    let ignored = fs::read_to_string(server.data_dir().join(".gitignore")).unwrap();
    server.restart().await;
    assert_eq!(open_to_others(&server.data_dir()), ["", ".gitignore", "notes.md"]);
    assert_eq!(fs::read_to_string(server.data_dir().join(".gitignore")).unwrap(), ignored);
    let lines: Vec<_> = ignored.lines().collect();
    assert!(lines[0] == "target" && !lines.contains(&"*"), "{ignored}");
    for entry in fs::read_dir(server.data_dir()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert_eq!(lines.contains(&&*format!("/{name}")), !["notes.md", ".gitignore"].contains(&&*name), "{name}");
    }
}

#[test]
fn a_secret_in_place_of_a_path_is_not_echoed() {
    let refusal = |path| run(remit(&["agents", "list"]).env("REMIT_API_KEY_FILE", path), "").stderr;
    for secret in ["remit_Zk3pQ9vX2mL8sT4wB7nC1dF6gH0jK5yR", "aGVsbG8/d29ybGQrc2VjcmV0Lw==", "hunter2"] {
        let said = refusal(secret);
        assert!(said.contains("cannot read") && !said.contains(secret), "{said}");
    }
    assert_mentions(&refusal("remit-data/admin.key"), &["remit-data/admin.key"]);
}
