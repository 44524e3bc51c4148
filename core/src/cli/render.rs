//! Content and schemas as text for people. Whatever prints it makes it inert.

use serde_json::Value;

use super::session::items;

fn text<'a>(value: &'a Value, name: &str) -> &'a str {
    value[name].as_str().unwrap_or_default()
}

/// Text as it is, and anything else as a line in brackets.
pub(super) fn block(block: &Value) -> String {
    match text(block, "type") {
        "text" => text(block, "text").into(),
        kind @ ("image" | "audio") => format!("[{kind}: {}]", encoded(block, "data")),
        "resource_link" => format!("[link: {}]", text(block, "uri")),
        "resource" => format!("[resource: {}]\n{}", text(&block["resource"], "uri"), contents(&block["resource"])),
        _ => block.to_string(),
    }
}

/// One item of a resource.
pub(super) fn contents(item: &Value) -> String {
    item["text"].as_str().map_or_else(|| format!("[{}]", encoded(item, "blob")), String::from)
}

fn encoded(item: &Value, member: &str) -> String {
    let bytes = text(item, member).trim_end_matches('=').len() * 3 / 4;
    format!("{}, {bytes} bytes", item["mimeType"].as_str().unwrap_or("binary"))
}

pub(super) fn lines(values: &[Value], show: impl Fn(&Value) -> String) -> String {
    values.iter().map(show).collect::<Vec<_>>().join("\n")
}

/// The messages of a prompt or of a request for a model.
pub(super) fn messages(messages: &Value) -> String {
    lines(items(messages), |message| {
        let content = &message["content"];
        let said = content.as_array().map_or_else(|| block(content), |blocks| lines(blocks, block));
        format!("{}: {said}", text(message, "role"))
    })
}

/// The parameters of a tool, as `a: integer, b?: string = "x"`.
pub(super) fn parameters(schema: &Value) -> String {
    let parameters = schema["properties"].as_object().into_iter().flatten().map(|(name, property)| {
        let mark = if items(&schema["required"]).iter().any(|each| each == name) { "" } else { "?" };
        // The mark says all that a default of null does.
        if let (Some(Value::Null), [only, null]) = (property.get("default"), items(&property["anyOf"]))
            && null["type"] == "null"
        {
            return format!("{name}{mark}: {}", type_of(only));
        }
        let default = property.get("default").map(|default| format!(" = {default}")).unwrap_or_default();
        format!("{name}{mark}: {}{default}", type_of(property))
    });
    parameters.collect::<Vec<_>>().join(", ")
}

fn type_of(schema: &Value) -> String {
    let either = |values: &[Value], show: fn(&Value) -> String| values.iter().map(show).collect::<Vec<_>>().join(" | ");
    if let Some(values) = schema["enum"].as_array() {
        return either(values, Value::to_string);
    }
    match (&schema["type"], schema["anyOf"].as_array().or(schema["oneOf"].as_array())) {
        (Value::String(kind), _) if kind == "array" => format!("[{}]", type_of(&schema["items"])),
        (Value::String(kind), _) => kind.clone(),
        (Value::Array(kinds), _) => either(kinds, |kind| kind.as_str().unwrap_or_default().into()),
        (_, Some(branches)) => either(branches, type_of),
        _ => schema["$ref"].as_str().and_then(|name| name.rsplit('/').next()).unwrap_or("any").into(),
    }
}
