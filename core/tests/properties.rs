//! Seeded properties of argument repair, URI templates and JSON text.

use fastrand::Rng;
use ferrule_core::host::block_on;
use ferrule_core::schema::Schema;
use ferrule_core::{Config, Connection, Context, Json, Logger, Server, Tool, UriTemplate, handler};
use serde_json::{Value, json};

const TEXTS: [&str; 12] = ["", "a", "1", "-2.5", "true", "null", "[1]", "{}", r#"{"a":1}"#, " 7 ", "\"q\\", "é \n"];

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

fn any_value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i64(-3..4).into(),
        3 => pick(random, &[0.5, 2.0, -1.0]).into(),
        4 => pick(random, &TEXTS).into(),
        5 => (0..random.u8(..3)).map(|_| any_value(random, depth - 1)).collect(),
        _ => (0..random.u8(..3)).map(|_| (pick(random, &["a", "b", "c"]), any_value(random, depth - 1))).collect(),
    }
}

fn any_schema(random: &mut Rng, depth: u8) -> Value {
    let types = ["null", "boolean", "integer", "number", "string"];
    let part = |random: &mut Rng| any_schema(random, depth - 1);
    match random.u8(..if depth == 0 { 4 } else { 12 }) {
        0 | 1 => json!({"type": pick(random, &types)}),
        2 => json!({"type": [pick(random, &types[..3]), pick(random, &types[3..])], "minimum": 0}),
        3 => json!({"enum": [any_value(random, 0), "x"]}),
        4 => json!({"type": "array", "items": part(random)}),
        5 => json!({"prefixItems": [part(random)], "items": part(random)}),
        6 => json!({"type": "object", "properties": {"a": part(random), "b": part(random)}, "required": ["a"]}),
        7 => json!({"properties": {"a": part(random)}, "additionalProperties": part(random)}),
        8 => json!({"if": part(random), "then": part(random), "else": part(random)}),
        9 => json!({"not": part(random)}),
        _ => json!({pick(random, &["anyOf", "oneOf", "allOf"]): [part(random), part(random)]}),
    }
}

/// JSON's own equality, in which 2.0 and 2 are one number.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64() == right.as_f64(),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(left, right)| same(left, right))
        }
        _ => left == right,
    }
}

#[test]
fn repair_never_changes_what_is_valid_and_admits_only_what_is() {
    let mut random = Rng::with_seed(1);
    let (mut valid, mut repaired) = (0, 0);
    for _ in 0..500 {
        let schema = Schema::compile(any_schema(&mut random, 3)).unwrap();
        for _ in 0..60 {
            let sent = any_value(&mut random, 2);
            let mut value = sent.clone();
            let admitted = schema.admit(&mut value);
            let case = format!("{sent} became {value} under {}", schema.source());
            if schema.check(&sent).is_ok() {
                assert!(admitted.is_ok() && same(&sent, &value), "{case}");
                valid += 1;
            } else if admitted.is_ok() {
                assert_eq!(schema.check(&value), Ok(()), "{case}");
                repaired += 1;
            } else {
                assert_eq!(sent, value, "{case}");
            }
        }
    }
    assert!(valid > 3000 && repaired > 200, "only {valid} valid and {repaired} repaired cases");
}

fn quiet_server() -> Server {
    Server::new(Config { logger: Logger::new(|_, _| {}), ..Config::new("properties") }).unwrap()
}

/// The result of the tool `seen`, for arguments that keep their white space.
fn result_for(connection: &Connection, arguments: &str) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = format!(r#"{{"name":"seen","_meta":{meta},"arguments":{arguments}}}"#);
    let message = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    let reply = block_on(connection.handle(message.as_bytes()).unwrap()).unwrap();
    serde_json::from_slice::<Value>(&reply).unwrap()["result"].take()
}

const ODD_VALUES: [&str; 9] = [
    "-0",
    "1e2",
    "25e-1",
    "1e999",
    "1.00000000000000001",
    r#""\ud800""#,
    r#""\ud83d\ude42""#,
    r#"{"\u0061":1}"#,
    r#"{"\udc00":1}"#,
];

#[test]
fn arguments_fare_alike_as_a_tree_and_as_short_or_long_text() {
    let mut random = Rng::with_seed(7);
    let (server, with_trees) = (quiet_server(), quiet_server());
    let (connection, to_trees) = (server.connect().unwrap(), with_trees.connect().unwrap());
    let (mut admitted, mut cut_short) = (0, 0);
    for _ in 0..300 {
        let list = json!({"type": "array", "items": any_schema(&mut random, 2)});
        let input_schema = json!({"type": "object", "properties": {"list": list, "a": any_schema(&mut random, 1)}});
        let seen = async |call: Context| {
            Ok(format!("{} {} {}", call.arguments_as::<Value>()?, call.arguments_json().to_value()?, call.arguments()))
        };
        let mut tool = Tool { input_schema, ..Tool::new("seen", "") };
        server.add_tool(tool.clone(), handler(seen)).unwrap();
        // Only a tree is checked for this keyword.
        tool.input_schema["maxProperties"] = 9.into();
        with_trees.add_tool(tool, handler(seen)).unwrap();
        for _ in 0..12 {
            let item = |random: &mut Rng| match random.u8(..5) {
                0 => format!(r#"{{"a":{},"a":{}}}"#, any_value(random, 0), any_value(random, 0)),
                1 => pick(random, &ODD_VALUES).into(),
                2 => format!(r#"{{"b":[{}]}}"#, pick(random, &ODD_VALUES)),
                _ => any_value(random, 2).to_string(),
            };
            let mut items = vec![item(&mut random); pick(&mut random, &[1, 20])];
            items.extend(random.bool().then(|| item(&mut random)));
            let other = if random.u8(..4) == 0 { format!(r#""a":{},"#, item(&mut random)) } else { String::new() };
            let members = format!(r#"{other}"list":[{}]"#, items.join(","));
            let short = result_for(&connection, &format!("{{{members}}}"));
            assert_eq!(short, result_for(&to_trees, &format!("{{{members}}}")), "{members} under {list}");
            let long = result_for(&connection, &format!("{{{members}{:9000}}}", ""));
            // What cannot be parsed is a protocol error, unless the first items have been refused already.
            assert!(short == long || (short.is_null() && long["isError"] == true), "{members} under {list}: {long}");
            admitted += usize::from(short["isError"] != true);
            cut_short += usize::from(short.to_string().contains("and more"));
        }
        server.remove_tool("seen");
        with_trees.remove_tool("seen");
    }
    assert!(admitted > 500 && cut_short > 200, "only {admitted} admitted and {cut_short} with many problems");
}

/// A `oneOf` of objects, whose tags may or may not tell them apart.
fn tagged_union(random: &mut Rng) -> Value {
    let mut branch = || {
        let properties = json!({"a": {"const": pick(random, &["", "a", "1"])}, "b": any_schema(random, 0)});
        json!({"type": "object", "properties": properties, "required": &["a"][random.usize(..4) / 3..]})
    };
    json!({"oneOf": [branch(), branch(), branch()]})
}

#[test]
fn a_result_is_sent_exactly_if_its_schema_takes_it() {
    let mut random = Rng::with_seed(8);
    let server = quiet_server();
    let connection = server.connect().unwrap();
    let mut sent = 0;
    for _ in 0..400 {
        let inner = match random.u8(..4) {
            0 => tagged_union(&mut random),
            1 => json!({"items": any_schema(&mut random, 1), "minItems": random.u8(..2), "maxItems": random.u8(1..3)}),
            _ => any_schema(&mut random, 3),
        };
        let source = json!({"type": "object", "properties": {"it": inner}});
        let schema = Schema::compile(source.clone()).unwrap();
        let tool =
            Tool { input_schema: json!({"type": "object"}), output_schema: Some(source), ..Tool::new("seen", "") };
        server.add_tool(tool, handler(async |call: Context| Ok(call.arguments().clone()))).unwrap();
        for _ in 0..25 {
            let tagged = json!({"a": pick(&mut random, &TEXTS[..3]), "b": any_value(&mut random, 0)});
            let value = json!({"it": if random.u8(..3) == 0 { tagged } else { any_value(&mut random, 2) }});
            let is_sent = result_for(&connection, &value.to_string())["structuredContent"] == value;
            assert_eq!(is_sent, schema.check(&value).is_ok(), "{value} under {inner}");
            sent += usize::from(is_sent);
        }
        server.remove_tool("seen");
    }
    assert!((2000..8000).contains(&sent), "{sent} of 10,000 were sent");
}

/// A schema without unions, a value for it, and that value with some parts written as JSON in a string.
fn mangled(random: &mut Rng, depth: u8) -> (Value, Value, Value) {
    let (schema, value, sent) = match random.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => {
            let text = pick(random, &TEXTS);
            return (json!({"type": "string"}), json!(text), json!(text));
        }
        1 => (json!({"type": "boolean"}), json!(true), json!(true)),
        2 => {
            let number = random.i32(..);
            (json!({"type": "integer"}), json!(number), json!(f64::from(number)))
        }
        kind => {
            let (schema, value, sent) = mangled(random, depth - 1);
            match kind {
                3 => (json!({"type": "array", "items": schema}), json!([value]), json!([sent])),
                _ => (
                    json!({"type": "object", "properties": {"a/~": schema}}),
                    json!({"a/~": value}),
                    json!({"a/~": sent}),
                ),
            }
        }
    };
    (schema, value, if random.bool() { sent.to_string().into() } else { sent })
}

#[test]
fn repair_undoes_json_in_strings_at_any_depth() {
    let mut random = Rng::with_seed(2);
    for _ in 0..500 {
        let (schema, meant, mut sent) = mangled(&mut random, 4);
        Schema::compile(schema).unwrap().admit(&mut sent).unwrap();
        assert_eq!(sent, meant);
    }
}

#[test]
fn a_template_gives_back_the_text_that_was_encoded_unless_it_leaves_the_folder() {
    let mut random = Rng::with_seed(3);
    let template = UriTemplate::parse("files:///in/{+path}").unwrap();
    for _ in 0..3000 {
        let pieces: Vec<_> =
            (0..random.u8(1..6)).map(|_| pick(&mut random, &[".", "..", "/", "\\", "a", "é"])).collect();
        let path = pieces.concat();
        let encode =
            |byte: u8| if byte.is_ascii() && random.bool() { char::from(byte).into() } else { format!("%{byte:02x}") };
        let uri = format!("files:///in/{}", path.bytes().map(encode).collect::<String>());
        // A "." segment is no part of what a URI names.
        if path.split('/').any(|segment| segment == ".") {
            continue;
        }
        let leaves = path.starts_with(['/', '\\']) || path.split(['/', '\\']).any(|segment| segment == "..");
        let matched = template.matches(&uri).unwrap().ok().map(|variables| variables["path"].clone());
        assert_eq!(matched, (!leaves).then(|| path.into()), "{uri}");
    }
}

#[test]
fn pretty_json_becomes_the_same_value_on_one_line() {
    let mut random = Rng::with_seed(4);
    for _ in 0..2000 {
        let value = any_value(&mut random, 3);
        assert_eq!(Json::parse(&format!(" {value:#}\r\n")).unwrap().as_str(), value.to_string());
    }
}

/// Common keywords, with values that are often right and sometimes not.
fn sloppy_schema(random: &mut Rng, depth: u8) -> Value {
    let keywords = "type title description format minimum maximum additionalProperties default required enum items";
    let keywords: Vec<_> = keywords.split(' ').collect();
    let keyword = |random: &mut Rng| match random.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => (pick(random, &keywords), any_value(random, 1)),
        1 => ("type", pick(random, &["integer", "object", "int"]).into()),
        2 => (pick(random, &["required", "enum"]), (0..random.u8(..3)).map(|_| pick(random, &["a", "b"])).collect()),
        3 => ("items", sloppy_schema(random, depth - 1)),
        _ => ("properties", json!({pick(random, &["a", "$ref", "$id"]): sloppy_schema(random, depth - 1)})),
    };
    (0..random.u8(..3)).map(|_| keyword(random)).collect()
}

#[test]
fn a_schema_is_taken_exactly_if_the_validator_takes_it() {
    let mut random = Rng::with_seed(7);
    let mut taken = 0;
    for _ in 0..3000 {
        let source = sloppy_schema(&mut random, 2);
        let is_valid = jsonschema::validator_for(&source).is_ok();
        assert_eq!(Schema::compile(source.clone()).is_ok(), is_valid, "{source}");
        taken += usize::from(is_valid);
    }
    assert!((500..2500).contains(&taken), "{taken}");
}
