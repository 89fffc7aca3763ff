//! The sessions of legacy clients.
//!
//! A session only adds to what a request can do: the client's capabilities, and a way to reach it. A request whose
//! session is unknown here is answered without one, so it can go to any replica, before or after a restart.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use holdall_store::folder::random_hex;
use parking_lot::Mutex;

use crate::Connection;

/// Past this many, a caller's least recently used session makes way.
const MAX_PER_CALLER: usize = 1024;

const IDLE_TIME: Duration = Duration::from_secs(24 * 3600);

/// By caller, so that one can neither enter nor push out another's.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, HashMap<String, Session>>>);

struct Session {
    /// Of one that has ended only the id stays, so that it is refused.
    connection: Option<Connection>,
    used: Instant,
}

impl Session {
    fn is_listening(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.outbox().is_some())
    }

    fn end(&mut self) {
        self.connection.take().inspect(|connection| connection.closing().cancel());
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}

pub enum Found {
    Live(Connection),
    Ended,
    Unknown,
}

impl Sessions {
    /// Returns its id.
    pub fn add(&self, caller: &str, connection: Connection) -> String {
        let mut callers = self.0.lock();
        callers.retain(|_, sessions| {
            sessions.retain(|_, session| session.used.elapsed() < IDLE_TIME || session.is_listening());
            !sessions.is_empty()
        });
        let sessions = callers.entry(caller.into()).or_default();
        if sessions.len() >= MAX_PER_CALLER {
            let worth = |session: &Session| (session.connection.is_some(), session.is_listening(), session.used);
            let oldest = sessions.iter().min_by_key(|(_, session)| worth(session));
            oldest.map(|(id, _)| id.clone()).and_then(|id| sessions.remove(&id));
        }
        let id = random_hex::<16>();
        sessions.insert(id.clone(), Session { connection: Some(connection), used: Instant::now() });
        id
    }

    pub fn find(&self, caller: &str, id: &str) -> Found {
        let touch = |session: &mut Session| {
            session.used = Instant::now();
            session.connection.clone().filter(|connection| !connection.is_closed()).map_or(Found::Ended, Found::Live)
        };
        self.with(caller, id, touch).unwrap_or(Found::Unknown)
    }

    pub fn end(&self, caller: &str, id: &str) {
        self.with(caller, id, Session::end);
    }

    fn with<T>(&self, caller: &str, id: &str, act: impl FnOnce(&mut Session) -> T) -> Option<T> {
        self.0.lock().get_mut(caller)?.get_mut(id).map(act)
    }
}

#[cfg(test)]
mod tests {
    use tokio_util::sync::CancellationToken;

    use super::*;

    #[test]
    fn ended_sessions_push_out_no_live_one() {
        let sessions = Sessions::default();
        let open = || sessions.add("me", Connection::new(CancellationToken::new(), None));
        let live = open();
        for _ in 0..2 * MAX_PER_CALLER {
            let id = open();
            sessions.end("me", &id);
            assert!(matches!(sessions.find("me", &id), Found::Ended));
        }
        assert!(matches!(sessions.find("me", &live), Found::Live(_)));
    }
}
