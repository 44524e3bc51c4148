//! The protocol's vocabulary: messages, revisions, and what servers offer and say.

pub(crate) mod apps;
mod change;
pub(crate) mod choices;
mod content;
mod definitions;
mod envelope;
mod error;
pub(crate) mod extensions;
pub(crate) mod headers;
mod input;
pub(crate) mod jsonrpc;
pub(crate) mod messages;
#[cfg(feature = "fetch")]
#[cfg_attr(not(feature = "oauth"), allow(dead_code))]
pub(crate) mod oauth;
mod principal;
mod revision;
mod scopes;
#[cfg(feature = "skills")]
pub(crate) mod skills;
pub(crate) mod uri;
pub(crate) mod uri_template;

pub use change::Change;
pub use content::base64_text;
pub(crate) use content::{Block, tidy_base64};
pub use content::{Content, PromptMessage, Role};
pub use definitions::{CacheScope, Icon, Method, Prompt, PromptArgument, Resource, TaskSupport, Tool};
pub(crate) use envelope::Params;
pub use error::RpcError;
pub use input::{InputRequest, InputRequired};
pub use principal::Principal;
pub use revision::Revision;
pub(crate) use scopes::{check_scopes, is_quotable, scopes};
pub use uri_template::UriTemplate;

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;

pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The keys of `_meta` that the protocol defines.
pub(crate) mod meta_keys {
    pub(crate) const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    pub(crate) const PROGRESS_TOKEN: &str = "progressToken";
    pub(crate) const ENVELOPE: [&str; 4] = [PROTOCOL_VERSION, CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL];
}
