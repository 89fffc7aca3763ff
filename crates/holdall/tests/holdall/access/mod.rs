//! Every kind of caller, against every operation on every front.
//!
//! An attempt is judged by its effect and never by its status: a read by whether the secret came back in any form, and
//! a write by whether the master key then sees a change. What is allowed must work, so no attempt can pass by being broken.

mod callers;
mod events;
mod keys;
mod operations;
mod world;

use callers::{CALLERS, PLACES};
use operations::OPERATIONS;
use world::{Attempt, World};

/// What an operation takes, in the place where it is tried.
#[derive(Clone, Copy)]
enum Need {
    /// A grant to read, or a public bucket.
    Read,
    /// A grant to read. That a bucket is public opens nothing old, and signs nothing.
    Grant,
    Write,
    ReadAndWrite,
    /// To read here, and write in `spare`.
    CopyOut,
    /// A grant to read here, and to write in `spare`.
    CopyOldOut,
    /// To read in `spare`, and write here.
    CopyIn,
    /// To read here, and write in the public bucket.
    Publish,
    Master,
}

/// How a front learns who is calling.
#[derive(Clone, Copy, PartialEq)]
enum Door {
    /// A key or an OAuth token, or no entry.
    Mcp,
    /// Likewise, and only one that names the upstream, as a bucket's own key cannot.
    Upstream,
    /// A key, or no entry.
    Console,
    /// A key, and anything else counts as none.
    Bearer,
    /// A signature or none. A wrong one is refused.
    Signed,
}

#[test]
fn every_caller_against_every_operation() {
    let world = World::start();
    let (mut wrong, mut tried, mut allowed) = (Vec::new(), 0, 0);
    for caller in CALLERS {
        for (index, place) in PLACES.iter().enumerate() {
            let attempt = Attempt::prepare(&world, caller, place);
            for (name, door, need, operation) in OPERATIONS {
                let (expected, happened) = (caller.may(*door, *need, index), operation(&attempt));
                (tried, allowed) = (tried + 1, allowed + usize::from(expected));
                if happened != expected {
                    let verdict = if happened { "was let in" } else { "was kept out" };
                    wrong.push(format!("{} {verdict}: {name}, in {place}", caller.id));
                }
            }
        }
    }
    println!("access: {} callers, {} operations, {tried} attempts, {allowed} allowed", CALLERS.len(), OPERATIONS.len());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
