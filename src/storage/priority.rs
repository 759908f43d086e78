//! Which threads give way when there are fewer cores than work.

use rustix::process::{getpid, getpriority_process, setpriority_process};

/// Lets deciding threads go first, yet keeps a quarter of a busy core, so that no flood holds a revocation back.
const NICENESS: i32 = 5;

/// Lowers the calling thread's priority. Only Linux has one for each thread.
pub(crate) fn give_way_to_decisions() {
    if cfg!(target_os = "linux") {
        // Counted from the main thread's, since a thread inherits that of the one that starts it.
        let _ = getpriority_process(Some(getpid())).and_then(|main| setpriority_process(None, main + NICENESS));
    }
}
