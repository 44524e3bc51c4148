//! `x-mcp-header`: the arguments that travel in an HTTP header as well as in the body.

use http::HeaderName;
use serde_json::Value;

use super::walk;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HeaderType {
    String,
    Integer,
    Boolean,
}

#[derive(Debug, Clone)]
pub(crate) struct HeaderParam {
    /// `mcp-param-` and the declared name.
    pub(crate) header: HeaderName,
    /// Where the value is in the arguments, as a JSON pointer.
    pub(crate) pointer: String,
    pub(crate) kind: HeaderType,
}

/// The marked arguments of an input schema, or the rule that a mark breaks.
pub(crate) fn header_params(schema: &Value) -> Result<Vec<HeaderParam>, String> {
    let mut found = Vec::new();
    collect(schema, Some(String::new()), &mut found)?;
    Ok(found)
}

/// `pointer` is `None` once the way from the root has left `properties`.
fn collect(schema: &Value, pointer: Option<String>, found: &mut Vec<HeaderParam>) -> Result<(), String> {
    if let Some(mark) = schema.get("x-mcp-header") {
        let broken = |rule: &str| format!("x-mcp-header {mark} {rule}");
        let header = mark.as_str().filter(|name| !name.is_empty()).map(|name| format!("mcp-param-{name}"));
        let header = header.and_then(|name| HeaderName::try_from(name).ok());
        let header = header.ok_or_else(|| broken("is not a valid header name"))?;
        let pointer = pointer.clone().filter(|pointer| !pointer.is_empty());
        let pointer = pointer.ok_or_else(|| broken("is not on a property that is reached through properties alone"))?;
        let kind = header_type(schema).ok_or_else(|| broken("must be on a string, an integer or a boolean"))?;
        if found.iter().any(|other| other.header == header) {
            return Err(broken("is used twice; case does not count"));
        }
        found.push(HeaderParam { header, pointer, kind });
    }
    for child in walk::children(schema) {
        let property = child.key.as_deref().filter(|_| child.keyword == "properties");
        let pointer = pointer.as_ref().zip(property).map(|(parent, name)| format!("{parent}/{}", walk::escape(name)));
        collect(child.schema, pointer, found)?;
    }
    Ok(())
}

fn header_type(schema: &Value) -> Option<HeaderType> {
    match schema["type"].as_str()? {
        "string" => Some(HeaderType::String),
        "integer" => Some(HeaderType::Integer),
        "boolean" => Some(HeaderType::Boolean),
        _ => None,
    }
}
