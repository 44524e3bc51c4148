//! The messages of prompts and of sampling, from the forms in which programs give them.

use serde_json::{Value, json};

use super::Object;

const USUAL_MAX_TOKENS: u32 = 1024;

/// Gives each block a message of its own, as every revision takes that. The uses of tools and their results stay
/// together, since a model's provider matches them up message by message.
pub(crate) fn one_block_each(messages: Vec<Value>) -> Vec<Value> {
    let mut spread = Vec::with_capacity(messages.len());
    for message in messages {
        let Value::Object(mut message) = message else {
            spread.push(message);
            continue;
        };
        message.entry("role").or_insert_with(|| "user".into());
        let parts = match message.get_mut("content").map(Value::take).unwrap_or_default() {
            Value::Array(blocks) if blocks.iter().any(is_about_tools) => vec![blocks.into_iter().map(block).collect()],
            Value::Array(blocks) => blocks,
            single => vec![single],
        };
        for part in parts {
            let mut single = Value::from(message.clone());
            single["content"] = block(part);
            spread.push(single);
        }
    }
    spread
}

fn block(given: Value) -> Value {
    if given.is_string() { json!({"type": "text", "text": given}) } else { given }
}

fn is_about_tools(block: &Value) -> bool {
    block["type"] == "tool_use" || block["type"] == "tool_result"
}

/// Completes the parameters of `sampling/createMessage`.
pub(crate) fn complete_sampling_request(params: &mut Object) {
    if let Some(Value::Array(messages)) = params.get_mut("messages") {
        *messages = one_block_each(std::mem::take(messages));
    }
    params.entry("maxTokens").or_insert_with(|| USUAL_MAX_TOKENS.into());
}

/// Completes the result of `sampling/createMessage`. Unless the server `takes_lists`, it is left with one block.
#[cfg(feature = "client")]
pub(crate) fn complete_sampling_result(result: &mut Object, takes_lists: bool) -> Result<(), String> {
    let mut blocks: Vec<Value> = match result.get_mut("content").map(Value::take).unwrap_or_default() {
        Value::Array(blocks) => blocks.into_iter().map(block).collect(),
        single => vec![block(single)],
    };
    result.entry("role").or_insert_with(|| "assistant".into());
    result.entry("model").or_insert_with(|| "unknown".into());
    if blocks.iter().any(is_about_tools) {
        result.entry("stopReason").or_insert_with(|| "toolUse".into());
    }
    let content = match blocks.len() {
        1 => blocks.remove(0),
        _ if takes_lists => blocks.into(),
        _ => {
            let texts: Option<Vec<_>> = blocks.iter().map(|block| block["text"].as_str()).collect();
            block(texts.ok_or("the server's revision takes one block, and only text can be joined")?.join("\n").into())
        }
    };
    result.insert("content".into(), content);
    Ok(())
}
