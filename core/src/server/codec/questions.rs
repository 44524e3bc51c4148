//! Which questions a client can take, by its revision and by what it declared.

use serde_json::{Value, json};

use super::Codec;
use crate::protocol::{InputRequest, Revision, RpcError};

/// Takes out what the client may not be sent and can do without. Fails if the questions need what it lacks.
pub(crate) fn fit_to_client<'a>(
    Codec(revision): Codec,
    declared: &Value,
    questions: impl Iterator<Item = &'a mut InputRequest>,
) -> Result<(), RpcError> {
    // One revision brought URLs, lists of choices, tools for the model, and a capability for its context.
    let is_recent = revision >= Revision::V2025_11_25;
    let mut missing = json!({});
    for question in questions {
        if let InputRequest::Sample { params } = question
            && is_recent
            && !declared["sampling"]["context"].is_object()
        {
            params.shift_remove("includeContext");
        }
        let (name, part, in_revision) = match &*question {
            InputRequest::ListRoots { .. } => ("roots", None, true),
            InputRequest::Sample { params } if params.contains_key("tools") || params.contains_key("toolChoice") => {
                ("sampling", Some("tools"), is_recent)
            }
            InputRequest::Sample { .. } => ("sampling", None, true),
            _ if question.is_url() => ("elicitation", Some("url"), is_recent),
            // A client that names no mode takes forms.
            _ => ("elicitation", declared["elicitation"].get("url").map(|_| "form"), revision.has_elicitation()),
        };
        if !(in_revision && declared[name].is_object() && part.is_none_or(|part| declared[name][part].is_object())) {
            let needed = &mut missing[name];
            match part {
                Some(part) => needed[part] = json!({}),
                None if needed.is_null() => *needed = json!({}),
                None => {}
            }
        } else if let Some(field) = list_field(question).filter(|_| !is_recent) {
            let message = format!("Form field {field:?} takes several choices, which needs a client of 2025-11-25");
            return Err(RpcError::new(RpcError::MISSING_CAPABILITY, message));
        }
    }
    if missing == json!({}) {
        return Ok(());
    }
    let message = format!("This call needs a capability that the client did not declare: {missing}");
    Err(RpcError::new(RpcError::MISSING_CAPABILITY, message).with_data(json!({"requiredCapabilities": missing})))
}

fn list_field(question: &InputRequest) -> Option<&String> {
    let fields = question.form_schema()?["properties"].as_object()?;
    fields.iter().find(|(_, field)| field["type"] == "array").map(|(name, _)| name)
}
