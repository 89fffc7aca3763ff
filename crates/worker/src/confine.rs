//! What a worker gives up before it looks at a query or at content.

use std::io;

pub const MEMORY_BYTES: u64 = 2 << 30;

/// Landlock binds only the calling thread and those that it starts, so the work must follow on this one.
pub fn confine() -> io::Result<()> {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        for (resource, most) in [(Resource::Data, MEMORY_BYTES), (Resource::Core, 0)] {
            let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
            let set = setrlimit(resource, Rlimit { current: most, maximum: most });
            // Other systems refuse or ignore a limit on data.
            if cfg!(target_os = "linux") {
                set?;
            }
        }
    }
    #[cfg(target_os = "linux")]
    deny_files_and_network().map_err(io::Error::other)?;
    Ok(())
}

/// A rule set with no rules. It enforces as much as the kernel knows, which may be nothing.
#[cfg(target_os = "linux")]
fn deny_files_and_network() -> Result<landlock::RestrictionStatus, landlock::RulesetError> {
    use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, Scope};
    Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V6))?
        .handle_access(AccessNet::from_all(ABI::V6))?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .restrict_self()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn no_file_opens_where_the_kernel_has_landlock() {
        let confined = std::thread::spawn(|| {
            let enforced = super::deny_files_and_network().unwrap().ruleset != landlock::RulesetStatus::NotEnforced;
            println!("Landlock is enforced: {enforced}");
            assert_eq!(std::fs::read("Cargo.toml").is_err(), enforced);
        });
        confined.join().unwrap();
    }
}
