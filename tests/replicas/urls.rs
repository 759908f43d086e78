//! Store URLs that are refused.

use remit::internals::storage::Target;

use crate::support::{assert_mentions, remit, run};

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    for (url, advice) in [
        ("postgres://remit:hunter2@x@127.0.0.1/db", "percent-encoded"),
        ("postgres://remit:hunter2?x=y@127.0.0.1/db?sslmode=require", "percent-encoded"),
        ("postgres://remit:hunter2/x@127.0.0.1/db", "percent-encoded"),
        ("postgres://remit:hunter2%@127.0.0.1/db", "percent-encoded"),
        ("postgres://127.0.0.1/db?sslcrl=hunter2", "does not support sslcrl"),
        ("postgres://127.0.0.1/db?target_session_attrs=standby", "must be read-write"),
        ("postgres://127.0.0.1/db?sslmode=require&sslrootcert=system", "verify-full"),
        ("postgres://remit:hunter2@127.0.0.1:port/db", "percent-encoded"),
        ("postgres://127.0.0.1/db?pasword=hunter2", "options"),
        ("postgres://remit:hunter2@127.0.0.1/db?sslmode=hunter2", "sslmode must be"),
        ("mysql://remit:hunter2@127.0.0.1/db", "must be sled"),
        ("host=127.0.0.1 password=hunter2", "must be sled"),
    ] {
        let message = Target::parse(url).expect_err(url);
        assert_mentions(&message, &[advice]);
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn the_command_line_does_not_repeat_it_either() {
    let refused = run(&mut remit(&["serve", "--store", "remit:hunter2"]), "").failed(2, &["store", "must be sled"]);
    assert!(!format!("{refused:?}").contains("hunter2"), "{refused:?}");
}
