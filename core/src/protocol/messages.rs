//! The messages of prompts and of sampling, from the forms in which programs give them.

use serde_json::{Value, json};

use super::Object;

fn block(given: Value) -> Value {
    if given.is_string() { json!({"type": "text", "text": given}) } else { given }
}

fn is_about_tools(block: &Value) -> bool {
    block["type"] == "tool_use" || block["type"] == "tool_result"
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
