//! HTTP routes of the server's own. Each method of a route is an entry, which the HTTP transport looks up.

use std::sync::Arc;

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::Server;
use super::registry::{Entry, EntryKind};
use super::shared::Shared;
use crate::handler::{Caller, Handler, Kind};
use crate::protocol::{Object, RpcError, UriTemplate, scopes};
use crate::util::error::Error;
use crate::util::settings::one_or_many;

/// Makes a URI of a path, so that paths match as the URIs of resources do.
const ORIGIN: &str = "http://route";

/// A path that the server answers beside MCP's, such as a webhook or a check of readiness.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpRoute {
    /// Such as `/ready`, or `/orders/{id}` with a variable.
    pub path: String,
    /// `GET` by default, which also answers `HEAD`.
    #[serde(deserialize_with = "one_or_many")]
    pub methods: Vec<String>,
    /// Whether a server with `auth` answers it without a token.
    pub public: bool,
    /// The scopes that a caller needs, all of them.
    #[serde(deserialize_with = "scopes")]
    pub scopes: Vec<String>,
}

impl HttpRoute {
    /// A route for `GET`.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

impl Default for HttpRoute {
    fn default() -> Self {
        Self { path: String::new(), methods: vec!["GET".into()], public: false, scopes: Vec::new() }
    }
}

impl Server {
    /// Answers a path of the server's own over HTTP.
    ///
    /// The handler's arguments are `method`, `path`, `query`, the path's `variables`, and the body as `text`, or as
    /// `blob` in base64 if it is not UTF-8. It answers with text, data, bytes or nothing, or with a tool error for 400.
    /// A whole result has any of `status`, `headers` as pairs, and one of `text`, `json` and `blob`.
    pub fn add_route(&self, route: HttpRoute, handler: impl Handler) -> Result<(), Error> {
        let invalid = |problem: &str| Error::Invalid(format!("route {:?}: {problem}", route.path));
        if !route.path.starts_with('/') || route.path.contains(['?', '#']) {
            return Err(invalid("a path begins with /, and has no query"));
        }
        if route.public && !route.scopes.is_empty() {
            return Err(invalid("a public route has no token that could have scopes"));
        }
        let path = route.path.trim_end_matches('/');
        let template = UriTemplate::parse(&format!("{ORIGIN}{path}/")).map_err(|why| invalid(&why))?;
        let handler: Arc<dyn Handler> = Arc::new(handler);
        let mut entries: Vec<Entry> = Vec::new();
        for method in route.methods.iter().map(|method| method.trim().to_ascii_uppercase()) {
            method.parse::<Method>().map_err(|_| invalid(&format!("{method:?} is not an HTTP method")))?;
            let name = format!("{method} {}", if path.is_empty() { "/" } else { path });
            if self.collection(EntryKind::Routes).get(&name).is_some() || entries.iter().any(|it| it.key == name) {
                return Err(Error::Duplicate { kind: "route", name });
            }
            entries.push(Entry {
                definition: json!({"method": method, "path": path, "public": route.public}),
                template: Some(template.clone()),
                ..Entry::plain(Kind::Callback, &name, handler.clone())?.guarded(&route.scopes, &[])?
            });
        }
        if entries.is_empty() {
            return Err(invalid("it needs a method"));
        }
        entries.into_iter().try_for_each(|entry| self.add(EntryKind::Routes, entry))
    }
}

/// One method of a route that matches a path.
pub(crate) struct MatchedRoute {
    entry: Arc<Entry>,
    /// An error if the path has what no variable may hold, such as `..`.
    pub(crate) variables: Result<Object, String>,
}

impl MatchedRoute {
    pub(crate) fn name(&self) -> &str {
        &self.entry.key
    }

    pub(crate) fn method(&self) -> &str {
        self.entry.definition["method"].as_str().unwrap_or_default()
    }

    pub(crate) fn is_public(&self) -> bool {
        self.entry.definition["public"] == true
    }

    pub(crate) fn scopes(&self) -> &[String] {
        &self.entry.scopes
    }

    pub(crate) fn handler(&self) -> &dyn Handler {
        &*self.entry.handler
    }
}

impl Shared {
    /// The routes that match a path without a final slash, those with the fewest variables first.
    pub(crate) fn routes_at(&self, path: &str) -> Vec<MatchedRoute> {
        let uri = format!("{ORIGIN}{path}/");
        let matched =
            |entry: Arc<Entry>| Some(MatchedRoute { variables: entry.template.as_ref()?.matches(&uri)?, entry });
        let mut routes: Vec<_> = self.registry.routes.all().into_iter().filter_map(matched).collect();
        routes.sort_by_key(|route| route.variables.as_ref().map_or(usize::MAX, Object::len));
        routes
    }

    /// The path of each route, and whether it is public.
    pub(crate) fn route_paths(&self) -> Vec<(String, bool)> {
        let describe = |entry: Arc<Entry>| {
            (entry.definition["path"].as_str().unwrap_or_default().to_owned(), entry.definition["public"] == true)
        };
        self.registry.routes.all().into_iter().map(describe).collect()
    }

    /// Counts a request for a route against the rate limit.
    pub(crate) fn count_request(&self, caller: &Caller) -> Result<(), RpcError> {
        self.rate_limiter.as_ref().map_or(Ok(()), |limiter| limiter.admit(caller))
    }
}
