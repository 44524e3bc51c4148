//! Rewrites a schema that was generated from types into a form that every client loads.

use serde_json::{Value, json};

use super::marks;
use super::walk::{self, change_children};
use crate::config::UnknownArguments;
use crate::protocol::Object;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// To be listed.
    Arguments,
    /// To be validated against.
    Checking(UnknownArguments),
    Output,
}

/// The schema of a tool's arguments, as it is listed.
pub(crate) fn input_schema(generated: &Value) -> Value {
    arguments(generated, Use::Arguments)
}

/// The same, with what clients are not shown: that unknown names are refused, and the [`marks`].
pub(super) fn checking_schema(generated: &Value, unknown: UnknownArguments) -> Value {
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
    let schema = input_schema(generated);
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
    // Generated unions never overlap, and more clients know `anyOf`.
    if let Some(branches) = keywords.shift_remove("oneOf") {
        keywords.insert("anyOf".into(), branches);
    }
    replace_discriminator(keywords, purpose);
    give_choices_a_type(keywords);
    if purpose == Use::Checking(UnknownArguments::Reject) && keywords.contains_key("properties") {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    // google-genai fails on a boolean here, so unknown names are refused without saying so.
    if keywords.get("additionalProperties").is_some_and(|it| it == true || (it == false && purpose == Use::Arguments)) {
        keywords.shift_remove("additionalProperties");
    }
    if matches!(purpose, Use::Checking(_)) {
        add_aliases(keywords);
        // A set takes the same item twice.
        keywords.shift_remove("uniqueItems");
    } else {
        keywords.retain(|keyword, _| !keyword.starts_with(marks::PREFIX));
    }
    if walk::has_type(schema, "array") && schema.get("items").is_none() {
        schema["items"] = tuple_items(schema);
    }
    change_children(schema, |keyword, child| {
        simplify(child, purpose);
        if matches!(keyword, "properties" | "items" | "prefixItems" | "anyOf") {
            spell_out_any(child);
        }
        if keyword == "properties" && purpose == Use::Arguments {
            list_null(child);
        }
    });
}

/// A discriminator's `$ref`s have gone. What remains of it is that the tag must be sent, even if it has a default.
fn replace_discriminator(keywords: &mut Object, purpose: Use) {
    let Some(discriminator) = keywords.shift_remove("discriminator").filter(|_| purpose != Use::Output) else { return };
    let tag = &discriminator["propertyName"];
    for branch in keywords.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten() {
        let Some(property) = branch.get_mut("properties").zip(tag.as_str()).and_then(|(all, name)| all.get_mut(name))
        else {
            continue;
        };
        property.as_object_mut().map(|property| property.shift_remove("default"));
        match &mut branch["required"] {
            Value::Array(required) if required.contains(tag) => {}
            Value::Array(required) => required.insert(0, tag.clone()),
            absent => *absent = json!([tag]),
        }
    }
}

/// Makes a property of each alias. Whether a field has come under any of its names is left to the handler.
fn add_aliases(keywords: &mut Object) {
    let Some(properties) = keywords.get_mut("properties").and_then(Value::as_object_mut) else { return };
    let (mut aliased, mut added) = (Vec::new(), Vec::new());
    // Under another name, a value would get past the check of its header.
    for (name, property) in properties.iter_mut().filter(|(_, it)| it.get(marks::ALIASES).is_some() && !has_header(it))
    {
        let aliases = property.as_object_mut().and_then(|it| it.shift_remove(marks::ALIASES)).unwrap_or_default();
        for alias in aliases.as_array().into_iter().flatten() {
            added.extend(alias.as_str().map(|alias| (alias.to_owned(), property.clone())));
            added.extend(alias[0].as_str().map(|first| (first.to_owned(), json!({}))));
        }
        aliased.push(Value::from(name.as_str()));
    }
    added.into_iter().for_each(|(name, property)| _ = properties.entry(name).or_insert(property));
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        required.retain(|name| !aliased.contains(name));
    }
}

fn has_header(schema: &Value) -> bool {
    walk::uses_any(schema, &["x-mcp-header"])
}

/// Strict modes make every property required, so a model can leave one out only if null is listed for it.
fn list_null(property: &mut Value) {
    let is_optional = property.get("default") == Some(&Value::Null);
    if is_optional && has_header(property) {
        // The specification wants a single type there.
        return drop_null_branch(property);
    }
    let Some(keywords) = property.as_object_mut() else { return };
    if is_optional && keywords.get("type").is_some_and(|kind| kind.is_string() && kind != "null") {
        let is_outer = |(keyword, _): &(String, Value)| matches!(keyword.as_str(), "default" | "description" | "title");
        let (outer, inner): (Object, Object) = std::mem::take(keywords).into_iter().partition(is_outer);
        keywords.insert("anyOf".into(), json!([inner, {"type": "null"}]));
        keywords.extend(outer);
    }
    // google-genai replaces such a union by its first branch.
    if let Some(description) = keywords.get("description").cloned()
        && let Some([Value::Object(only), null]) =
            keywords.get_mut("anyOf").and_then(Value::as_array_mut).map(|it| &mut it[..])
        && null["type"] == "null"
        && !only.contains_key("$ref")
    {
        only.insert("description".into(), description);
    }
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
