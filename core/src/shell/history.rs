//! The streams that recent results shortened, kept within a bound and served as resources.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde_json::json;

use super::capture::Output;
use crate::{Outcome, Request, Resource};

const MOST_BYTES: usize = 32 << 20;
const MOST_STREAMS: usize = 256;

pub(super) struct History {
    tool: String,
    /// Keeps apart the URIs of tools that have one name, when one server includes their servers.
    serial: u64,
    streams: Mutex<VecDeque<Kept>>,
}

struct Kept {
    id: String,
    owner: Option<String>,
    output: Arc<Output>,
}

pub(super) fn owner(request: &Request) -> Option<String> {
    request.principal().map(|principal| principal.subject.clone())
}

impl History {
    pub(super) fn new(tool: &str) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        Self { tool: tool.into(), serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed), streams: Mutex::default() }
    }

    pub(super) fn template(&self, scopes: &[String]) -> Resource {
        let count = json!({"type": "integer", "minimum": 1});
        let properties = json!({"id": {"type": "string"}, "start": count, "lines": count});
        Resource {
            description: Some(format!(
                "A stream that a recent `{}` call shortened. Add ?start=1&lines=200 to read a part.",
                self.tool
            )),
            scopes: scopes.to_vec(),
            mime_type: Some("text/plain".into()),
            argument_schema: Some(json!({"type": "object", "properties": properties, "required": ["id"]})),
            ..Resource::new(self.uri("{id}{?start,lines}"), format!("{} output", self.tool))
        }
    }

    /// How the URIs of every tool of this name begin.
    pub(super) fn root(&self) -> String {
        format!("shell://{}/", self.tool)
    }

    fn uri(&self, id: &str) -> String {
        format!("{}{}/{id}", self.root(), self.serial)
    }

    /// Keeps `output` for the caller of `request`, in place of the oldest if need be. Returns its URI.
    pub(super) fn keep(&self, output: Output, request: &Request) -> String {
        let id = format!("{:016x}", getrandom::u64().expect("the operating system gives random bytes"));
        let uri = self.uri(&id);
        let mut streams = self.streams.lock();
        streams.push_back(Kept { id, owner: owner(request), output: Arc::new(output) });
        while streams.len() > MOST_STREAMS || streams.iter().map(|kept| kept.output.size()).sum::<usize>() > MOST_BYTES
        {
            streams.pop_front();
        }
        uri
    }

    pub(super) fn read(&self, request: &Request) -> Outcome {
        let (arguments, owner) = (request.arguments(), owner(request));
        let is_wanted = |kept: &&Kept| arguments["id"] == kept.id && kept.owner == owner;
        let Some(output) = self.streams.lock().iter().find(is_wanted).map(|kept| kept.output.clone()) else {
            return ().into();
        };
        let number = |name: &str| arguments[name].as_u64().and_then(|number| usize::try_from(number).ok());
        let (start, count) = (number("start").unwrap_or(1), number("lines").unwrap_or(usize::MAX));
        output.text().split_inclusive('\n').skip(start - 1).take(count).collect::<String>().into()
    }
}
