//! Puts a server's questions to the user: on standard error, with one answer a line from standard input.

use std::io::{IsTerminal, Write};

use serde_json::{Value, json};

use super::render;
use super::session::items;
use super::terminal::{inert_line, note};
use crate::client::Question;
use crate::schema::Schema;
use crate::{InputRequest, Object};

/// The end of input cancels the question.
pub(super) fn conduct(mut question: Question, asker: &str) {
    let request = question.request().clone();
    let (asker, params) = (inert_line(asker), Value::from(request.params().clone()));
    if matches!(request, InputRequest::Sample { .. }) {
        note(&format!("{asker} asks for a model's reply to:\n{}", render::messages(&params["messages"])));
        if let Some(text) = read_line("Reply: ") {
            let content = json!({"type": "text", "text": text});
            let _ = question.answer(json!({"role": "assistant", "content": content, "model": "user"}));
        }
        return;
    }
    note(&format!("{asker} asks: {}", params["message"].as_str().unwrap_or_default()));
    loop {
        let answer = elicit(&request, &params).unwrap_or_else(|| json!({"action": "cancel"}));
        match question.answer(answer) {
            Ok(()) => return,
            Err(problem) => note(&format!("  {problem}")),
        }
    }
}

fn elicit(request: &InputRequest, params: &Value) -> Option<Value> {
    let form = &params["requestedSchema"];
    let fields = form["properties"].as_object().cloned().unwrap_or_default();
    let prompt = if request.is_url() {
        note(&format!("  {}", inert_line(params["url"].as_str().unwrap_or_default())));
        "Will you open this page? [y/n] "
    } else if fields.is_empty() {
        "Agree? [y/n] "
    } else {
        "Answer? [y/n] "
    };
    if !ask_until(prompt, |text| yes_or_no(text).ok_or_else(|| "type y or n".into()))? {
        return Some(json!({"action": "decline"}));
    }
    let mut content = Object::new();
    for (name, field) in &fields {
        let is_optional = !field["default"].is_null() || !items(&form["required"]).iter().any(|each| each == name);
        let value = ask_until(&label(name, field), |text| match text.trim() {
            "" if is_optional => Ok(None),
            "" => Err("this one is needed".into()),
            _ => typed(text, field).map(Some),
        })?;
        content.extend(value.map(|value| (name.clone(), value)));
    }
    Some(json!({"action": "accept", "content": content}))
}

/// The values that a field offers, each with its title.
fn choices(field: &Value) -> Vec<(&str, &str)> {
    let field = field.get("items").unwrap_or(field);
    let plain = items(&field["enum"]).iter().enumerate().map(|(at, value)| (value, &field["enumNames"][at]));
    let titled =
        items(&field["oneOf"]).iter().chain(items(&field["anyOf"])).map(|each| (&each["const"], &each["title"]));
    plain.chain(titled).filter_map(|(value, title)| value.as_str().zip(title.as_str().or(value.as_str()))).collect()
}

fn label(name: &str, field: &Value) -> String {
    let titles: Vec<_> = choices(field).into_iter().map(|(_, title)| title).collect();
    let form = match field["type"].as_str() {
        Some("boolean") => Some("y/n".into()),
        Some("array") => Some(format!("any of {}", titles.join(", "))),
        _ if !titles.is_empty() => Some(titles.join(" | ")),
        Some("string") | None => field["format"].as_str().map(String::from),
        Some(other) => Some(other.into()),
    };
    let hints: Vec<_> = field["description"].as_str().map(String::from).into_iter().chain(form).collect();
    let hints = if hints.is_empty() { String::new() } else { format!(" ({})", hints.join("; ")) };
    let default = Some(&field["default"]).filter(|default| !default.is_null()).map(|default| format!(" [{default}]"));
    format!("  {}{hints}{}: ", field["title"].as_str().unwrap_or(name), default.unwrap_or_default())
}

fn typed(text: &str, field: &Value) -> Result<Value, String> {
    let choices = choices(field);
    let chosen = |text: &str| {
        let text = text.trim();
        let by_title = || choices.iter().find(|(_, title)| title.to_lowercase() == text.to_lowercase());
        Value::from(choices.iter().find(|(value, _)| *value == text).or_else(by_title).map_or(text, |(value, _)| value))
    };
    let mut value = match field["type"].as_str() {
        Some("boolean") => yes_or_no(text).ok_or("type y or n")?.into(),
        Some("array") => text.split(',').map(chosen).collect(),
        _ if !choices.is_empty() => chosen(text),
        _ => text.into(),
    };
    if let Ok(schema) = Schema::compile(field.clone()) {
        schema.admit(&mut value)?;
    }
    Ok(value)
}

fn yes_or_no(text: &str) -> Option<bool> {
    match &*text.trim().to_lowercase() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

/// Only a person is asked again. A script's later lines were meant for other questions.
fn ask_until<T>(prompt: &str, read: impl Fn(&str) -> Result<T, String>) -> Option<T> {
    loop {
        match read(&read_line(prompt)?) {
            Ok(value) => return Some(value),
            Err(problem) => note(&format!("  {problem}")),
        }
        if !std::io::stdin().is_terminal() {
            return None;
        }
    }
}

fn read_line(prompt: &str) -> Option<String> {
    let _ = write!(std::io::stderr(), "{}", inert_line(prompt));
    let line = std::io::stdin().lines().next().and_then(Result::ok);
    // A terminal has echoed the end of the line.
    if line.is_none() || !std::io::stdin().is_terminal() {
        note("");
    }
    line
}
