//! Tools, resources and prompts as they are registered. Each serialises to its wire form, and deserialises
//! from that form with Ferrule's own settings beside it, which is how bindings give them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Object, scopes};
use crate::util::settings::{flag, one_or_many, optional_seconds};

/// A picture for a client to show.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Icon {
    /// An `https:` or `data:` URI.
    pub src: String,
    /// The image's type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// Sizes such as `48x48`, or `any`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Vec<String>>,
    /// The background that it suits: `light` or `dark`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub theme: Option<String>,
}

/// A function that a model can call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Tool {
    /// The name to call it by.
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What it does, for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The JSON Schema of its arguments. Null stands for a tool that takes none.
    pub input_schema: Value,
    /// The JSON Schema of its structured result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// Hints such as `readOnlyHint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Object>,
    /// Pictures for a client to show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub icons: Vec<Icon>,
    /// Its `_meta`.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Object>,
    /// How long a call may run, not counting the time that it waits for a client's answer.
    #[serde(skip_serializing, deserialize_with = "optional_seconds")]
    pub timeout: Option<Duration>,
    /// The scopes that an HTTP caller needs, all of them, to see or use it.
    #[serde(skip_serializing, deserialize_with = "scopes")]
    pub scopes: Vec<String>,
    /// Labels for rules of visibility. Clients do not see them.
    #[serde(skip_serializing, deserialize_with = "one_or_many")]
    pub tags: Vec<String>,
    /// Whether a call becomes a task, which outlives its request.
    #[serde(skip_serializing)]
    pub task: TaskSupport,
    /// The `ui://` resource that shows its results, in a host that has MCP Apps.
    #[serde(skip_serializing)]
    pub app: Option<String>,
    /// Whether it is for an app's page to call, and hidden from the model.
    #[serde(skip_serializing, deserialize_with = "flag")]
    pub app_only: bool,
    /// Set when `input_schema` was generated from types. It is then rewritten into a form that every client loads.
    #[serde(skip_serializing)]
    pub generated_input: bool,
    /// The same for `output_schema`. A type that is not an object is also wrapped as `{"result": ...}`.
    #[serde(skip_serializing)]
    pub generated_output: bool,
}

impl Tool {
    /// A tool without arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: Some(description.into()), ..Self::default() }
    }
}

/// When a call of a tool becomes a task. In JSON: `false`, `true`, `"required"` or `"after_input"`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
#[non_exhaustive]
pub enum TaskSupport {
    /// Never.
    #[default]
    Never,
    /// If the client supports tasks.
    Optional,
    /// Always. A client that does not support tasks is refused.
    Required,
    /// If the client supports tasks, once it has answered the tool's first request for input.
    AfterInput,
}

impl TryFrom<Value> for TaskSupport {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, Self::Error> {
        // Languages without booleans say it with numbers.
        match given {
            _ if given.is_null() || given == false || given == 0 => Ok(Self::Never),
            _ if given == true || given == 1 || given == "optional" => Ok(Self::Optional),
            _ if given == "required" => Ok(Self::Required),
            _ if given == "after_input" => Ok(Self::AfterInput),
            _ => Err(r#"task must be true, false, "required" or "after_input""#),
        }
    }
}

/// Something that a client can read: one URI, or a template such as `ticket://{id}`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Resource {
    /// The URI, or a template if it holds `{`.
    #[serde(alias = "uriTemplate", skip_serializing)]
    pub uri: String,
    /// A short name. The URI by default.
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The type of its contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// Its size in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// Hints such as `audience` and `priority`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Object>,
    /// Pictures for a client to show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub icons: Vec<Icon>,
    /// Its `_meta`.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Object>,
    /// How long a client may cache its contents, in place of the server's setting.
    #[serde(skip_serializing, deserialize_with = "optional_seconds")]
    pub cache_ttl: Option<Duration>,
    /// Who may share its cached contents, in place of the server's setting.
    #[serde(skip_serializing)]
    pub cache_scope: Option<CacheScope>,
    /// The scopes that an HTTP caller needs, all of them, to see or use it.
    #[serde(skip_serializing, deserialize_with = "scopes")]
    pub scopes: Vec<String>,
    /// Labels for rules of visibility. Clients do not see them.
    #[serde(skip_serializing, deserialize_with = "one_or_many")]
    pub tags: Vec<String>,
    /// The types of a template's variables, which then reach the handler converted and checked.
    #[serde(skip_serializing)]
    pub argument_schema: Option<Value>,
}

impl Resource {
    /// A resource or a template.
    pub fn new(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self { uri: uri.into(), name: name.into(), ..Self::default() }
    }
}

/// A template for messages that a user can pick.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Prompt {
    /// The name to get it by.
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What the user fills in. Left empty, it is taken from `argument_schema`.
    pub arguments: Vec<PromptArgument>,
    /// Pictures for a client to show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub icons: Vec<Icon>,
    /// Its `_meta`.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Object>,
    /// The scopes that an HTTP caller needs, all of them, to see or use it.
    #[serde(skip_serializing, deserialize_with = "scopes")]
    pub scopes: Vec<String>,
    /// Labels for rules of visibility. Clients do not see them.
    #[serde(skip_serializing, deserialize_with = "one_or_many")]
    pub tags: Vec<String>,
    /// The types of the arguments, which then reach the handler converted and checked.
    #[serde(skip_serializing)]
    pub argument_schema: Option<Value>,
}

impl Prompt {
    /// A prompt without arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: Some(description.into()), ..Self::default() }
    }

    /// The schema that `arguments` amounts to: every value is a string.
    pub(crate) fn schema_of_arguments(&self) -> Value {
        let properties: Object = self.arguments.iter().map(|a| (a.name.clone(), json!({"type": "string"}))).collect();
        let required: Vec<_> = self.arguments.iter().filter(|a| a.required).map(|a| &a.name).collect();
        json!({"type": "object", "properties": properties, "required": required})
    }
}

/// A JSON-RPC method of the server's own.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Method {
    /// A name with a prefix of its own, such as `acme/stats`.
    pub name: String,
    /// The extension that defines it, which the server declares. It may then have a prefix of the protocol's.
    pub extension: Option<String>,
    /// The scopes that an HTTP caller needs, all of them, to see or use it.
    #[serde(deserialize_with = "scopes")]
    pub scopes: Vec<String>,
    /// Labels for rules of visibility. Clients do not see them.
    #[serde(deserialize_with = "one_or_many")]
    pub tags: Vec<String>,
    /// The types of its parameters, which then reach the handler converted and checked.
    pub argument_schema: Option<Value>,
}

impl Method {
    /// A method that takes any parameters.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// One thing that a user fills in for a prompt.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PromptArgument {
    /// Its name.
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What to put in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether it must be given.
    pub required: bool,
}

/// Who may share a cached result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheScope {
    /// Only the caller who asked.
    #[default]
    Private,
    /// Anyone.
    Public,
}
