//! Calling a tool by its definition: arguments are mirrored into headers, and the result is checked.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::HeaderMap;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use serde_json::Value;

use super::operations::OperationContext;
use super::router::Reply;
use super::session::Session;
use super::{ClientError, headers};
use crate::protocol::RpcError;
use crate::schema::{HeaderParam, Schema, header_params};
use crate::server::List;
use crate::util::json::{Json, Members};
use crate::util::text::quoted;

/// What the client needs of a tool's definition.
struct Definition {
    marked: Result<Vec<HeaderParam>, String>,
    output_schema: Option<Value>,
    compiled: OnceCell<Option<Schema>>,
}

/// The definitions from the latest list.
#[derive(Default)]
pub(super) struct Catalogue {
    /// With the count of changes that the server had announced by then.
    known: Mutex<(u64, HashMap<String, Arc<Definition>>)>,
    /// Calls that start together share one list.
    listing: tokio::sync::Mutex<()>,
}

impl Catalogue {
    pub(super) fn forget(&self) {
        self.known.lock().1.clear();
    }
}

/// Why clients on HTTP must leave out a tool that has this input schema, if they must.
pub fn header_problem(input_schema: &Value) -> Option<String> {
    header_params(input_schema).err()
}

impl Definition {
    fn new(tool: &Value, uses_headers: bool) -> Arc<Self> {
        Arc::new(Self {
            marked: if uses_headers { header_params(&tool["inputSchema"]) } else { Ok(Vec::new()) },
            output_schema: tool.get("outputSchema").filter(|schema| !schema.is_null()).cloned(),
            compiled: OnceCell::new(),
        })
    }

    fn mirror(&self, name: &str, arguments: &Json) -> Result<HeaderMap, ClientError> {
        match &self.marked {
            Ok(marked) if marked.is_empty() => Ok(HeaderMap::new()),
            Ok(marked) => {
                headers::mirror(marked, &arguments.to_value().map_err(|error| ClientError::Invalid(error.to_string()))?)
            }
            Err(reason) => Err(ClientError::Protocol(format!("tool {} cannot be called: {reason}", quoted(name)))),
        }
    }

    fn check(&self, name: &str, result: &Json, context: &OperationContext) -> Result<(), ClientError> {
        let result = Members::parse(result.as_str()).unwrap_or_default();
        let Some(source) = self.output_schema.as_ref().filter(|_| result.get("isError") != Some("true")) else {
            return Ok(());
        };
        let schema = self.compiled.get_or_init(|| {
            let warn =
                |why: &String| context.warn(format!("results of tool {} go unchecked: {}", quoted(name), quoted(why)));
            Schema::compile(source.clone()).inspect_err(warn).ok()
        });
        let checked = match (result.get("structuredContent").map(|raw| Json::compact(raw).to_value_lossy()), schema) {
            (None, _) => Err("it has no structuredContent".into()),
            (Some(Err(error)), _) => Err(error.to_string()),
            (Some(Ok(content)), schema) => schema.as_ref().map_or(Ok(()), |schema| schema.check(&content)),
        };
        checked.map_err(|problems| {
            ClientError::Protocol(format!("the result of tool {} breaks its outputSchema: {problems}", quoted(name)))
        })
    }
}

impl Session {
    fn uses_headers(&self) -> bool {
        self.peer.http().is_some() && !self.server.revision.is_legacy()
    }

    /// Lists the tools and remembers them. Each comes with its name and, if it cannot be called, the reason.
    async fn learn_tools(
        &self,
        context: &Arc<OperationContext>,
    ) -> Result<Vec<(Json, String, Option<String>)>, ClientError> {
        let changes = self.peer.router.tool_changes.load(Ordering::Relaxed);
        let (mut tools, mut known) = (Vec::new(), HashMap::new());
        for text in self.pages(context, List::Tools).await? {
            let tool = text.to_value_lossy().unwrap_or_default();
            let name = tool["name"].as_str().unwrap_or_default().to_owned();
            let definition = Definition::new(&tool, self.uses_headers());
            tools.push((text, name.clone(), definition.marked.as_ref().err().cloned()));
            known.insert(name, definition);
        }
        *self.catalogue.known.lock() = (changes, known);
        Ok(tools)
    }

    pub(super) async fn list_tools(&self, context: &Arc<OperationContext>) -> Result<Vec<Json>, ClientError> {
        let usable = self.learn_tools(context).await?.into_iter().filter_map(|(tool, name, problem)| {
            problem.as_ref().inspect(|reason| context.warn(format!("tool {} is left out: {reason}", quoted(&name))));
            problem.is_none().then_some(tool)
        });
        Ok(usable.collect())
    }

    fn remembered(&self, name: &str) -> Option<Arc<Definition>> {
        let (changes, known) = &*self.catalogue.known.lock();
        known.get(name).filter(|_| *changes == self.peer.router.tool_changes.load(Ordering::Relaxed)).cloned()
    }

    /// A server may have tools that it does not list, or refuse to list any, and they can still be called.
    async fn look_up(&self, context: &Arc<OperationContext>, name: &str) -> Result<Arc<Definition>, ClientError> {
        let _turn = self.catalogue.listing.lock().await;
        if self.remembered(name).is_none() {
            match self.learn_tools(context).await {
                Ok(_) | Err(ClientError::Rpc(_) | ClientError::Http { status: 403, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let known = self.catalogue.known.lock().1.get(name).cloned();
        Ok(known.unwrap_or_else(|| Definition::new(&Value::Null, false)))
    }

    async fn look_up_afresh(
        &self,
        context: &Arc<OperationContext>,
        name: &str,
    ) -> Result<Arc<Definition>, ClientError> {
        self.catalogue.known.lock().1.remove(name);
        self.look_up(context, name).await
    }

    pub(super) async fn call_tool(&self, context: &Arc<OperationContext>, name: &str, arguments: &Json) -> Reply {
        let supplied = context.options.definition.as_ref().map(|tool| Definition::new(tool, self.uses_headers()));
        let remembered = self.remembered(name).filter(|known| supplied.is_none() && known.marked.is_ok());
        let may_be_stale = remembered.is_some();
        let mut definition = match supplied.or(remembered) {
            Some(definition) => definition,
            None if self.remembered(name).is_some() => self.look_up_afresh(context, name).await?,
            None => self.look_up(context, name).await?,
        };
        let mut request = self.request("tools/call", &Value::Null);
        request.params = Json::object(|params| {
            params.value("name", name);
            params.raw("arguments", arguments.as_str());
        });
        request.mirrored = definition.mirror(name, arguments)?;
        let result = match self.answer_rounds(context, &mut request).await {
            Err(error) if error.has_code(RpcError::HEADER_MISMATCH) && self.uses_headers() => {
                definition = self.look_up_afresh(context, name).await?;
                request.mirrored = definition.mirror(name, arguments)?;
                self.answer_rounds(context, &mut request).await?
            }
            reply => reply?,
        };
        let result = self.follow_any_task(context, result).await?;
        match definition.check(name, &result, context) {
            Err(_) if may_be_stale => self.look_up_afresh(context, name).await?.check(name, &result, context)?,
            checked => checked?,
        }
        Ok(result)
    }
}
