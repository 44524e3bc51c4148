//! Rewrites a schema that was generated from types into a form that every client loads.

use serde_json::{Value, json};

use super::walk::{self, change_children};
use crate::config::UnknownArguments;
use crate::protocol::Object;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// To be listed.
    Arguments(UnknownArguments),
    /// To be validated against.
    Checking(UnknownArguments),
    Output,
}

/// The schema of a tool's arguments, as it is listed.
pub(crate) fn input_schema(generated: &Value, unknown: UnknownArguments) -> Value {
    arguments(generated, Use::Arguments(unknown))
}

/// The same, but with null wherever the type has it: to a model that is patched, null is not "left out".
pub(crate) fn checking_schema(generated: &Value, unknown: UnknownArguments) -> Value {
    arguments(generated, Use::Checking(unknown))
}

fn arguments(generated: &Value, purpose: Use) -> Value {
    let mut schema = inlined(generated);
    if let Some(root) = schema.as_object_mut() {
        root.entry("properties").or_insert_with(|| json!({}));
    }
    simplify(&mut schema, purpose);
    schema
}

/// The schema of a tool's result, and whether values must be wrapped as `{"result": ...}` to fit it.
pub(crate) fn output_schema(generated: &Value) -> (Value, bool) {
    let mut schema = inlined(generated);
    let definitions = schema.as_object_mut().and_then(|root| root.shift_remove("$defs"));
    let branches = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    // Clients refuse a union at the root, and an object is never wrapped.
    if branches.is_some_and(|all| all.iter().all(|branch| branch["type"] == "object")) {
        return (json!({"type": "object"}), false);
    }
    let wrap = schema["type"] != "object";
    if wrap {
        schema = json!({"type": "object", "properties": {"result": schema}, "required": ["result"]});
    }
    if let Some(definitions) = definitions {
        schema["$defs"] = definitions;
    }
    simplify(&mut schema, Use::Output);
    (schema, wrap)
}

/// Turns a schema that was generated from a type into the flat schema of an elicitation form.
pub fn form_schema(generated: &Value) -> Value {
    let schema = input_schema(generated, UnknownArguments::Ignore);
    let mut form = json!({"type": "object", "properties": schema["properties"]});
    for field in form["properties"].as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
        drop_null_branch(field);
        let shown = matches!(field["format"].as_str(), Some("email" | "uri" | "date" | "date-time"));
        if let Some(field) = field.as_object_mut().filter(|_| !shown) {
            field.shift_remove("format");
        }
    }
    if let Some(required) = schema.get("required") {
        form["required"] = required.clone();
    }
    form
}

/// Replaces each `$ref` by its target, except those that lead back to themselves.
fn inlined(generated: &Value) -> Value {
    let mut inliner = Inliner { root: generated, recursive: Vec::new() };
    let mut schema = generated.clone();
    // The root is spelt out even if it is recursive.
    inliner.expand(&mut schema);
    if let Some(root) = schema.as_object_mut() {
        root.retain(|keyword, _| !matches!(keyword.as_str(), "$defs" | "definitions" | "$schema" | "title"));
    }
    inliner.inline(&mut schema);
    let mut definitions = Object::new();
    while let Some(reference) = inliner.recursive.get(definitions.len()).cloned() {
        let mut definition = json!({"$ref": reference});
        inliner.expand(&mut definition);
        inliner.inline(&mut definition);
        definitions.insert(definition_name(&reference), definition);
    }
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

fn definition_name(reference: &str) -> String {
    reference.rsplit_once('/').map_or("Root", |(_, name)| name).into()
}

struct Inliner<'a> {
    root: &'a Value,
    recursive: Vec<String>,
}

impl Inliner<'_> {
    fn inline(&mut self, schema: &mut Value) {
        while let Some(reference) = schema["$ref"].as_str().map(String::from) {
            if self.is_recursive(&reference) {
                schema["$ref"] = format!("#/$defs/{}", definition_name(&reference)).into();
                if !self.recursive.contains(&reference) {
                    self.recursive.push(reference);
                }
                break;
            }
            if !self.expand(schema) {
                break;
            }
        }
        change_children(schema, |_, child| self.inline(child));
    }

    /// Spells out one `$ref`. Keywords beside it, such as a field's description, win over the target's.
    fn expand(&self, schema: &mut Value) -> bool {
        let target = schema["$ref"].as_str().and_then(|reference| walk::resolve(self.root, reference));
        let (Some((_, target)), Some(keywords)) = (target, schema.as_object_mut()) else { return false };
        keywords.shift_remove("$ref");
        for (keyword, value) in target.as_object().into_iter().flatten() {
            if !matches!(keyword.as_str(), "$defs" | "definitions" | "$schema" | "title") {
                keywords.entry(keyword).or_insert_with(|| value.clone());
            }
        }
        true
    }

    fn is_recursive(&self, reference: &str) -> bool {
        let target = |reference| walk::resolve(self.root, reference).map(|(_, schema)| schema);
        let mut pending: Vec<&Value> = target(reference).into_iter().collect();
        let mut seen = Vec::new();
        while let Some(schema) = pending.pop() {
            match schema["$ref"].as_str() {
                Some(next) if next == reference => return true,
                Some(next) if !seen.contains(&next) => {
                    seen.push(next);
                    pending.extend(target(next));
                }
                _ => {}
            }
            let children = walk::children(schema).into_iter();
            pending.extend(children.filter(|child| child.keyword != "$defs").map(|child| child.schema));
        }
        false
    }
}

fn simplify(schema: &mut Value, purpose: Use) {
    let Some(keywords) = schema.as_object_mut() else { return };
    // Generated unions never overlap, and more clients know `anyOf`. A discriminator's `$ref`s have gone.
    keywords.shift_remove("discriminator");
    if let Some(branches) = keywords.shift_remove("oneOf") {
        keywords.insert("anyOf".into(), branches);
    }
    give_choices_a_type(keywords);
    let closed = matches!(purpose, Use::Arguments(UnknownArguments::Reject) | Use::Checking(UnknownArguments::Reject));
    if closed && keywords.contains_key("properties") {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    if keywords.get("additionalProperties").is_some_and(|allowed| allowed == true) {
        keywords.shift_remove("additionalProperties");
    }
    if walk::has_type(schema, "array") && schema.get("items").is_none() {
        schema["items"] = tuple_items(schema);
    }
    change_children(schema, |keyword, child| {
        // Some clients stumble over the union, and leaving the argument out says the same.
        if keyword == "properties" && matches!(purpose, Use::Arguments(_)) && child.get("default") == Some(&Value::Null)
        {
            drop_null_branch(child);
        }
        simplify(child, purpose);
        if matches!(keyword, "properties" | "items" | "prefixItems" | "anyOf") {
            spell_out_any(child);
        }
    });
}

fn give_choices_a_type(keywords: &mut Object) {
    if let Some(only) = keywords.shift_remove("const") {
        keywords.insert("enum".into(), json!([only]));
    }
    let Some(choices) = keywords.get("enum").and_then(Value::as_array).filter(|_| !keywords.contains_key("type"))
    else {
        return;
    };
    let mut by_type = indexmap::IndexMap::<_, Vec<_>>::new();
    for choice in choices {
        by_type.entry(walk::type_of(choice)).or_default().push(choice.clone());
    }
    if let (1, Some((kind, _))) = (by_type.len(), by_type.first()) {
        keywords.insert("type".into(), (*kind).into());
    } else {
        keywords.shift_remove("enum");
        let branches = by_type.into_iter().map(|(kind, choices)| json!({"type": kind, "enum": choices}));
        keywords.insert("anyOf".into(), branches.collect());
    }
}

/// What the items of a tuple have in common. `maxItems` keeps it from admitting any more of them.
fn tuple_items(schema: &Value) -> Value {
    let mut kinds: Vec<&Value> = Vec::new();
    for kind in schema["prefixItems"].as_array().into_iter().flatten() {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    match kinds[..] {
        [] => json!({}),
        [only] => only.clone(),
        _ => json!({"anyOf": kinds}),
    }
}

fn drop_null_branch(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.get("default") == Some(&Value::Null) {
        keywords.shift_remove("default");
    }
    for keyword in ["anyOf", "type", "enum"] {
        let Some(Value::Array(options)) = keywords.get_mut(keyword) else { continue };
        let is_null = |option: &Value| match keyword {
            "anyOf" => option["type"] == "null",
            "type" => option == "null",
            _ => option.is_null(),
        };
        if !options.iter().all(is_null) {
            options.retain(|option| !is_null(option));
        }
        match (keyword, options.as_slice()) {
            ("type", [only]) => keywords["type"] = only.clone(),
            ("anyOf", [Value::Object(only)]) => {
                let only = only.clone();
                keywords.shift_remove("anyOf");
                only.into_iter().for_each(|(keyword, value)| _ = keywords.entry(keyword).or_insert(value));
            }
            _ => {}
        }
    }
}

/// Gives "any value" a schema that is neither empty nor a boolean.
fn spell_out_any(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    if !["type", "$ref", "anyOf", "allOf", "not"].iter().any(|keyword| keywords.contains_key(*keyword)) {
        let mut kinds = ["string", "number", "boolean", "object", "null"].map(|kind| json!({"type": kind})).to_vec();
        kinds.push(json!({"type": "array", "items": {"description": "Any JSON value"}}));
        keywords.insert("anyOf".into(), kinds.into());
    }
}
