//! A Model Context Protocol server: the protocol, the registries and both transports.
//!
//! ```no_run
//! use ferrule_core::{Config, Server, Tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Add {
//!     a: i32,
//!     b: i32,
//! }
//!
//! let server = Server::new(Config::new("calculator"))?;
//! server.tool(Tool::new("add", "Add two integers."), async |Add { a, b }, _| Ok(i64::from(a) + i64::from(b)))?;
//! server.run_stdio()?;
//! # Ok::<(), ferrule_core::Error>(())
//! ```

// Each group is a layer, and uses only itself and the groups above it. A test holds the code to this.

mod budget;
mod courier;
mod envelope;
mod error;
#[cfg(feature = "fetch")]
mod fetch;
mod json;
mod jsonrpc;
mod limits;
mod log;
#[cfg(any(feature = "client", feature = "shell"))]
mod os;
mod random;
mod revision;
mod runtime;
mod sys;
mod wake;

mod config;
mod model;
pub mod schema;
mod seal;
mod store;
mod uri_template;

mod call;

mod auth;
mod mailbox;
mod outbox;
mod registry;
mod subscriptions;

mod legacy;
mod wire;

mod dispatch;

pub mod http;
mod serving;
mod stdio;

mod server;

#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "shell")]
pub mod shell;

#[cfg(feature = "cli")]
pub mod cli;

pub use crate::call::{
    Answer, Call, Context, Failure, Handler, Identity, Kind, Outcome, Output, Request, intercept, invoke,
};
pub use crate::config::{Auth, CacheScope, Config, Jwt, RateLimit, Secret, Token, UnknownArguments};
pub use crate::courier::gather_replies;
pub use crate::error::{Error, RpcError};
pub use crate::http::HttpOptions;
pub use crate::json::Json;
pub use crate::jsonrpc::RequestId;
pub use crate::limits::Limits;
pub use crate::log::{LogLevel, Logger};
pub use crate::mailbox::{Delivery, Mailbox, Summons};
pub use crate::model::{
    Content, Icon, InputRequest, InputRequired, Method, Object, Principal, Prompt, PromptArgument, PromptMessage,
    Resource, Role, TaskSupport, Tool,
};
pub use crate::revision::Revision;
pub use crate::runtime::block_on;
pub use crate::seal::StateKey;
pub use crate::server::{Connection, Fault, List, Reply, Server, handler};
#[cfg(feature = "typed")]
pub use crate::server::{Data, ToolOutput};
pub use crate::serving::{Serving, Stopper};
pub use crate::stdio::Streams;
pub use crate::store::StoreUrl;
pub use crate::uri_template::UriTemplate;
