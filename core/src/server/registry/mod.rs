//! What a server offers. Everything here can change while it serves.

mod collection;
mod entry;
mod template_index;

use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;

pub(crate) use collection::Collection;
pub(crate) use entry::{CacheHint, Entry};

use crate::handler::{Call, Handler};
use crate::protocol::{Object, RpcError};
use crate::util::text::quoted;

#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) tools: Collection,
    pub(crate) resources: Collection,
    pub(crate) templates: Collection,
    pub(crate) prompts: Collection,
    pub(crate) methods: Collection,
    /// By the origin of the prompts and templates that each completes.
    pub(crate) completers: Collection,
    /// Told of the calls whose arguments are refused, which reach no handler.
    pub(crate) refusal_observer: Mutex<Option<Arc<dyn Handler>>>,
}

/// Names one of a registry's collections.
#[derive(Clone, Copy)]
pub(crate) enum EntryKind {
    Tools,
    Resources,
    Templates,
    Prompts,
    Methods,
    Completers,
}

impl EntryKind {
    pub(crate) const ALL: [Self; 6] =
        [Self::Tools, Self::Resources, Self::Templates, Self::Prompts, Self::Methods, Self::Completers];
}

impl Registry {
    pub(crate) fn collection(&self, kind: EntryKind) -> &Collection {
        match kind {
            EntryKind::Tools => &self.tools,
            EntryKind::Resources => &self.resources,
            EntryKind::Templates => &self.templates,
            EntryKind::Prompts => &self.prompts,
            EntryKind::Methods => &self.methods,
            EntryKind::Completers => &self.completers,
        }
    }

    /// The extensions that the entries bring, with those that the settings name.
    pub(crate) fn extensions(&self, configured: &Object) -> Object {
        let brought = [&self.tools, &self.resources, &self.methods].into_iter().flat_map(Collection::extensions);
        brought.chain(configured.clone()).collect()
    }

    /// What completes the arguments of `entry`. If the server that it came from has nothing, there are no values.
    pub(crate) fn completer_of(&self, entry: &Entry) -> Result<Arc<Entry>, RpcError> {
        struct NoValues;
        impl Handler for NoValues {
            fn call(&self, call: Call) {
                call.finish(());
            }
        }
        let none = || Entry::completer(Arc::new(NoValues)).map(Arc::new).map_err(|e| RpcError::internal(e.to_string()));
        self.completers.get(&entry.origin).map_or_else(none, Ok)
    }

    /// Watching a resource needs the same scopes as reading it.
    pub(crate) fn scopes_to_watch<'a>(&self, uris: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        if !(self.resources.has_scopes() || self.templates.has_scopes()) {
            return Vec::new();
        }
        let entries = uris.into_iter().filter_map(|uri| self.find_resource(uri).ok().flatten());
        entries.flat_map(|(entry, _)| entry.scopes.clone()).collect::<IndexSet<_>>().into_iter().collect()
    }

    /// The resource of that URI, or else the first template that matches it, with its variables.
    pub(crate) fn find_resource(&self, uri: &str) -> Result<Option<(Arc<Entry>, Object)>, RpcError> {
        if let Some(entry) = self.resources.get_by_uri(uri) {
            return Ok(Some((entry, Object::new())));
        }
        let escaped = crate::protocol::uri::normalize_escapes(uri);
        let found = self.templates.find_template(&escaped, |entry| {
            Some((entry.clone(), entry.template.as_ref()?.matches_escaped(&escaped)?))
        });
        let Some((entry, variables)) = found else { return Ok(None) };
        let refuse = |reason| {
            let message = format!("Invalid resource URI {}: {reason}", quoted(uri));
            RpcError::invalid_params(message).with_data(serde_json::json!({"uri": uri}))
        };
        Ok(Some((entry, variables.map_err(refuse)?)))
    }
}
