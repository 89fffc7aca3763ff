//! This binary as its own worker, under a subcommand that people have no use for.

use std::path::Path;
use std::sync::Arc;

use holdall_inspect::Inspector;

const SUBCOMMAND: &str = "worker";

/// Comes before anything else, since a worker has no environment and reads no settings.
pub fn run_if_asked() {
    if std::env::args_os().skip(1).eq([SUBCOMMAND]) {
        holdall_worker::main()
    }
}

pub fn inspector(data: &Path) -> Arc<Inspector> {
    // On Linux this still names the running program after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
    Inspector::new((program.unwrap_or_else(|_| "holdall".into()), SUBCOMMAND), data.join("cache"))
}
