//! The native tools. Each file declares one, with its description, and carries it out.

mod budget;
mod copy;
mod delete;
mod inspect;
mod layout;
mod link;
mod list;
mod mode;
mod query;
mod read;
mod search;
mod write;

use futures_util::future::BoxFuture;
use holdall_store::Result;
use rmcp::model::ToolAnnotations;
use serde_json::{Map, Value};

use crate::Session;
use crate::answer::Answer;
use crate::arguments::{self, Arguments, Kind, Parameter, required};

/// The order is stable, for clients' caches, and starts with a harmless tool.
const TOOLS: [&Tool; 9] = [
    &list::TOOL,
    &inspect::TOOL,
    &read::TOOL,
    &search::TOOL,
    &query::TOOL,
    &write::TOOL,
    &copy::TOOL,
    &delete::TOOL,
    &link::TOOL,
];

const REF: Parameter = required("ref", Kind::Name, "The object, as bucket/key, such as files/report.csv.");

pub struct Tool {
    name: &'static str,
    title: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
    effect: Effect,
    run: for<'a> fn(&'a Session, Arguments) -> BoxFuture<'a, Result<Answer>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Reads,
    /// Changes nothing itself, but hands out access.
    Shares,
    /// May replace an object, and appends again when repeated.
    Writes,
    /// Writes only when asked to, so it is of use to those who cannot.
    MayWrite,
    Deletes,
}

pub fn named(name: &str) -> Option<&'static Tool> {
    TOOLS.into_iter().find(|tool| tool.name == name)
}

pub fn offered_to(session: &Session) -> Vec<rmcp::model::Tool> {
    let usable = |tool: &&Tool| {
        matches!(tool.effect, Effect::Reads | Effect::Shares | Effect::MayWrite) || session.caller.may_write_somewhere()
    };
    TOOLS.into_iter().filter(usable).map(|tool| tool.describe(session)).collect()
}

impl Tool {
    pub async fn call(&self, session: &Session, arguments: Map<String, Value>) -> Answer {
        let answer = async { (self.run)(session, Arguments::check(self.name, self.parameters, arguments)?).await };
        answer.await.unwrap_or_else(Answer::failure)
    }

    fn describe(&self, session: &Session) -> rmcp::model::Tool {
        let mut description = self.description.to_owned();
        if let Some(files) = session.local_files.as_ref().filter(|_| self.name == copy::TOOL.name) {
            description += &format!(" Either side may be a file:// path under {}.", files.directories());
        }
        let effect = match self.effect {
            Effect::MayWrite if session.caller.may_write_somewhere() => Effect::Writes,
            Effect::MayWrite => Effect::Reads,
            effect => effect,
        };
        let annotations = ToolAnnotations::with_title(self.title)
            .read_only(effect == Effect::Reads)
            .destructive(matches!(effect, Effect::Writes | Effect::Deletes))
            .idempotent(effect != Effect::Writes)
            .open_world(false);
        rmcp::model::Tool::new(self.name, description, arguments::schema(self.parameters))
            .with_title(self.title)
            .with_annotations(annotations)
    }
}
