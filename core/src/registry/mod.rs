//! What a server offers. Everything here can change while it serves.

mod entry;
mod shelf;

use std::sync::Arc;

pub(crate) use entry::{CacheHint, Entry};
pub(crate) use shelf::Shelf;

use crate::error::{RpcError, quoted};
use crate::model::Object;

#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) tools: Shelf,
    pub(crate) resources: Shelf,
    pub(crate) templates: Shelf,
    pub(crate) prompts: Shelf,
    pub(crate) methods: Shelf,
    pub(crate) completer: parking_lot::RwLock<Option<Arc<Entry>>>,
}

impl Registry {
    /// The resource of that URI, or else the first template that matches it, with its variables.
    pub(crate) fn find_resource(&self, uri: &str) -> Result<Option<(Arc<Entry>, Object)>, RpcError> {
        if let Some(entry) = self.resources.get(uri) {
            return Ok(Some((entry, Object::new())));
        }
        let found = self.templates.find_map(|entry| Some((entry.clone(), entry.template.as_ref()?.matches(uri)?)));
        let Some((entry, variables)) = found else { return Ok(None) };
        let refuse = |reason| {
            let message = format!("Invalid resource URI {}: {reason}", quoted(uri));
            RpcError::invalid_params(message).with_data(serde_json::json!({"uri": uri}))
        };
        Ok(Some((entry, variables.map_err(refuse)?)))
    }
}
