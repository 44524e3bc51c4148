//! Checks on a question for the client, and on its answer.

use serde_json::{Value, json};

use super::Schema;
use crate::protocol::InputRequest;

/// Refuses a question that no client could show. That is the handler's fault, not the client's.
pub(crate) fn check_question(question: &InputRequest) -> Result<(), String> {
    let has = |name: &str, test: fn(&Value) -> bool| {
        let present = question.params().get(name).is_some_and(test);
        present.then_some(()).ok_or_else(|| format!("{} needs a valid {name:?}", question.method()))
    };
    match question {
        InputRequest::ListRoots { .. } => Ok(()),
        InputRequest::Sample { .. } => has("messages", Value::is_array).and(has("maxTokens", Value::is_u64)),
        InputRequest::Elicit { .. } => {
            has("message", Value::is_string)?;
            if question.is_url() {
                return has("url", |url| url.as_str().is_some_and(|url| url.contains(':')));
            }
            has("requestedSchema", |schema| schema["type"] == "object" && schema["properties"].is_object())?;
            check_form(&question.params()["requestedSchema"])
        }
    }
}

fn check_form(schema: &Value) -> Result<(), String> {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let flat = match field["type"].as_str() {
            Some("string" | "integer" | "number" | "boolean") => true,
            Some("array") => field["items"]["enum"].is_array() || field["items"]["anyOf"].is_array(),
            _ => false,
        };
        if !flat {
            return Err(format!("form field {name:?} must be a string, a number, a boolean or a list of choices"));
        }
    }
    Schema::compile(schema.clone()).map(drop)
}

/// Checks an answer against its question. A form's values are repaired as arguments are.
pub(crate) fn check_answer(question: &InputRequest, answer: &mut Value) -> Result<(), String> {
    let fits = match question {
        InputRequest::Elicit { .. } => {
            matches!(answer["action"].as_str(), Some("accept" | "decline" | "cancel"))
        }
        InputRequest::Sample { .. } => answer["content"].is_object() || answer["content"].is_array(),
        InputRequest::ListRoots { .. } => {
            answer["roots"].as_array().is_some_and(|roots| roots.iter().all(|root| root["uri"].is_string()))
        }
    };
    if !fits {
        return Err(format!("it is not a result of {}", question.method()));
    }
    withhold_unaccepted(answer);
    if let Some(schema) = question.form_schema().filter(|_| answer["action"] == "accept") {
        if answer["content"].is_null() {
            answer["content"] = json!({});
        }
        Schema::compile(schema.clone())?.admit(&mut answer["content"])?;
    }
    Ok(())
}

/// Takes the form's values out of an answer that was not accepted, so that they cannot be read as consent.
pub(crate) fn withhold_unaccepted(answer: &mut Value) {
    if answer.get("action").is_some_and(|action| action != "accept")
        && let Some(members) = answer.as_object_mut()
    {
        members.shift_remove("content");
    }
}
