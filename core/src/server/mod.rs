//! The server: what it offers, and the ways to serve it.

mod connection;
mod functions;
#[cfg(feature = "typed")]
mod typed;

use std::sync::Arc;

use serde_json::Value;

pub use connection::{Connection, Reply};
pub use functions::{Fault, handler};
#[cfg(feature = "typed")]
pub use typed::{Data, ToolOutput};

use crate::call::{Handler, Kind};
use crate::config::Config;
use crate::dispatch::{self, Shared};
use crate::error::Error;
use crate::http::{self, HttpOptions};
use crate::model::{Method, Prompt, Resource, Tool};
use crate::registry::{Entry, Shelf};
use crate::serving::Serving;
use crate::stdio::{self, Streams};
use crate::subscriptions::Change;

/// One of a server's lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum List {
    Tools,
    Resources,
    ResourceTemplates,
    Prompts,
}

/// An MCP server. Clones share everything. It starts no thread until it is served, and what it offers can
/// change while it is: listening clients are told.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

impl Server {
    /// A server that offers nothing yet.
    pub fn new(config: Config) -> Result<Self, Error> {
        config.check()?;
        Ok(Self(Arc::new(Shared::new(config))))
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Offers a tool. Its schemas are checked and compiled here.
    pub fn add_tool(&self, tool: Tool, handler: impl Handler) -> Result<(), Error> {
        self.add(List::Tools, Entry::tool(tool, Arc::new(handler), self.config())?)
    }

    /// Offers a resource, or a template if the URI has variables.
    pub fn add_resource(&self, resource: Resource, handler: impl Handler) -> Result<(), Error> {
        let entry = Entry::resource(resource, Arc::new(handler), self.config())?;
        self.add(if entry.template.is_some() { List::ResourceTemplates } else { List::Resources }, entry)
    }

    /// Offers a prompt.
    pub fn add_prompt(&self, prompt: Prompt, handler: impl Handler) -> Result<(), Error> {
        self.add(List::Prompts, Entry::prompt(prompt, Arc::new(handler), self.config())?)
    }

    /// Serves a method of the server's own, such as `acme/stats`.
    pub fn add_method(&self, method: Method, handler: impl Handler) -> Result<(), Error> {
        if dispatch::is_protocol_method(&method.name) {
            return Err(Error::Invalid(format!("method {:?} belongs to MCP; use a prefix of your own", method.name)));
        }
        self.0.registry.methods.insert(Entry::method(&method, Arc::new(handler), self.config())?)
    }

    /// Completes the arguments of prompts and templates, in place of any earlier handler.
    pub fn set_completion(&self, handler: impl Handler) -> Result<(), Error> {
        let entry = Entry::plain(Kind::Completion, "completion/complete", Arc::new(handler))?;
        *self.0.registry.completer.write() = Some(Arc::new(entry));
        Ok(())
    }

    /// Withdraws a tool; calls in flight go on. False if there was none.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.remove(List::Tools, name)
    }

    /// Withdraws a resource or a template. False if there was none.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.remove(List::Resources, uri) || self.remove(List::ResourceTemplates, uri)
    }

    /// Withdraws a prompt. False if there was none.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove(List::Prompts, name)
    }

    /// Withdraws a method. False if there was none.
    pub fn remove_method(&self, name: &str) -> bool {
        self.0.registry.methods.remove(name)
    }

    /// The definitions in a list, as the newest revision shows them.
    pub fn list(&self, list: List) -> Vec<Value> {
        self.shelf(list).0.page(0, usize::MAX).0.iter().map(|entry| entry.definition.clone()).collect()
    }

    /// One definition, by its name, URI or template.
    pub fn find(&self, list: List, key: &str) -> Option<Value> {
        self.shelf(list).0.get(key).map(|entry| entry.definition.clone())
    }

    /// Tells the clients that watch `uri` that it has changed.
    pub fn notify_resource_updated(&self, uri: &str) {
        self.0.hub.publish(Change::ResourceUpdated(uri));
    }

    /// Serves standard input and output until the input ends. See [`Streams::standard`].
    pub fn run_stdio(&self) -> Result<(), Error> {
        self.start_stdio(Streams::standard()?).map(Serving::wait)
    }

    /// Serves two descriptors in the background, until the input ends.
    pub fn start_stdio(&self, streams: Streams) -> Result<Serving, Error> {
        stdio::serve(self.0.clone(), streams)
    }

    /// Binds a port and serves HTTP in the background.
    pub fn start_http(&self, options: &HttpOptions) -> Result<Serving, Error> {
        http::serve(self.0.clone(), options)
    }

    /// Opens a connection for a host that brings its own transport.
    pub fn connect(&self) -> Result<Connection, Error> {
        Connection::open(self.0.clone())
    }

    fn shelf(&self, list: List) -> (&Shelf, Change<'static>) {
        let registry = &self.0.registry;
        match list {
            List::Tools => (&registry.tools, Change::Tools),
            List::Resources => (&registry.resources, Change::Resources),
            List::ResourceTemplates => (&registry.templates, Change::Resources),
            List::Prompts => (&registry.prompts, Change::Prompts),
        }
    }

    fn add(&self, list: List, entry: Entry) -> Result<(), Error> {
        let (shelf, change) = self.shelf(list);
        shelf.insert(entry).inspect(|()| self.0.hub.publish(change))
    }

    fn remove(&self, list: List, key: &str) -> bool {
        let (shelf, change) = self.shelf(list);
        let removed = shelf.remove(key);
        if removed {
            self.0.hub.publish(change);
        }
        removed
    }
}
