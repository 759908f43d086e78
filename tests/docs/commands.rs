//! Runs the pages' commands.

use std::env;

use crate::{page::Page, shell::Shell, transcript};

const OUTSIDE_PROGRAMS: [&str; 9] = ["grpcurl", "curl", "buf", "jq", "openssl", "node", "npm", "python3", "envoy"];

fn run(page: &Page) -> Result<(), String> {
    let mut shell = Shell::start();
    for block in &page.blocks {
        if let Some(name) = block.file_name() {
            shell.save(name, &block.text);
        } else if block.language == "console" {
            for step in transcript::steps(block).map_err(|fault| format!("{}: {fault}", page.place(block.line)))? {
                shell.run(&step).map_err(|fault| format!("{}: {fault}", page.place(step.line)))?;
            }
        }
    }
    Ok(())
}

fn run_pages(with_outside_programs: bool) {
    let mut pages = Page::all();
    pages.retain(|page| {
        let blocks = || page.blocks.iter().filter(|block| block.language == "console");
        let mut words = blocks().flat_map(|block| block.text.split([' ', '\n', '(']));
        blocks().next().is_some() && words.any(|word| OUTSIDE_PROGRAMS.contains(&word)) == with_outside_programs
    });
    assert!(!pages.is_empty(), "no page has such commands");
    let wanted = env::var("DOCS_PAGE").unwrap_or_default();
    pages.retain(|page| page.path.to_string_lossy().contains(&wanted));
    let faults: Vec<_> = pages.iter().filter_map(|page| run(page).err()).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn pages_that_need_only_remit_run_as_shown() {
    run_pages(false);
}

mod interop {
    #[test]
    #[ignore = "needs grpcurl and other programs; run .ci/run tools interop"]
    fn pages_that_need_outside_programs_run_as_shown() {
        super::run_pages(true);
    }
}

#[test]
fn a_page_that_is_wrong_fails_at_its_line() {
    for (transcript, fault) in [
        ("$ echo one\ntwo", "page.md:2: did not print `two`"),
        ("$ echo one two\ntwo ... one", "page.md:2: did not print `one`"),
        ("$ cat <<END\none\nEND\none\n$ false | cat", "page.md:6: exited with 1"),
        ("$ echo error\nerror", "page.md:2: exited with 0"),
        ("$ echo 'one", "page.md:1: the block's last command is not complete"),
    ] {
        let found = run(&Page::parse("page.md".as_ref(), &format!("```console\n{transcript}\n```"))).unwrap_err();
        assert!(found.starts_with(fault), "{found}");
    }
}
