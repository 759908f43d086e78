//! Keeps README.md and every page under docs/ true. A new page needs no new test.
//!
//! - A page's `console` blocks run in order in one bash, in an empty folder with a copy of `examples/`.
//!   `sh` blocks are not run.
//! - `$ ` starts a command, which goes on over `\`, open quotes and here-documents. `remit` and
//!   `cargo run [--release] --` are the built binary. Each `127.0.0.1:PORT` and `localhost:PORT`, the default
//!   addresses included, gets a free port.
//! - The lines after a command must appear in its output (stdout and stderr), in order. `...` stands for
//!   anything, and white space is not compared.
//! - A command must succeed, unless a shown line starts with `error` or `ERROR`, or it ends in `# fails`.
//!   Then it must fail.
//! - `remit serve`, and a command that ends in `&`, run in the background. The page goes on once their shown
//!   lines, and the server's `ready`, have appeared. `kill $!; wait` stops the last one.
//! - A block marked `file=NAME`, as in ```` ```yaml file=policy.yaml ````, is saved under that name.
//! - A `yaml` or `json` block must compile as a bundle, a rule or a condition, unless it is marked `other`.
//! - A page that runs one of `commands::OUTSIDE_PROGRAMS` is an interop test, which `.ci/run` runs.
//!
//! `DOCS_PAGE=rules cargo test --test docs -- --include-ignored` runs the commands of one page.

mod commands;
mod page;
mod reference;
mod shell;
mod transcript;
