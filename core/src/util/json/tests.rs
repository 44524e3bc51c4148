use fastrand::Rng;
use serde_json::json;

use super::*;

fn text(random: &mut Rng) -> String {
    let rate = random.u8(1..40);
    let special = ['[', ']', '{', '}', '"', '\\', ',', ' ', '\n', '\u{8}', '\u{c}', '\u{1b}', '\u{7f}', 'é'];
    let letter = |_| if random.u8(..rate) == 0 { special[random.usize(..special.len())] } else { 'a' };
    (0..2 * rate).map(letter).collect()
}

fn value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 9 }) {
        0 => [Value::Null, true.into(), false.into()][random.usize(..3)].clone(),
        1 => random.i32(-120..120).into(),
        2 => (random.f64() * 10f64.powi(random.i32(-30..30))).into(),
        3 | 4 => text(random).into(),
        5 | 6 => (0..random.u8(..4)).map(|_| value(random, depth - 1)).collect(),
        _ => Value::Object((0..random.u8(..4)).map(|_| (text(random), value(random, depth - 1))).collect()),
    }
}

fn depth_and_values(value: &Value) -> (usize, usize) {
    let inner: Vec<_> = match value {
        Value::Array(items) => items.iter().map(depth_and_values).collect(),
        Value::Object(members) => members.values().map(depth_and_values).collect(),
        _ => return (0, 0),
    };
    let own = (1, inner.len().max(1));
    inner.into_iter().fold(own, |(depth, values), inner| (depth.max(inner.0 + 1), values + inner.1))
}

#[test]
fn a_value_is_measured_and_split_however_it_is_spaced() {
    let mut random = Rng::with_seed(1);
    for value in (0..2000).map(|_| value(&mut random, 4)) {
        for written in [value.to_string(), format!(" {value:#}\r\n")] {
            let extent = Extent::of(&written);
            assert_eq!((extent.depth, extent.values), depth_and_values(&value), "{written}");
            assert_eq!(Json::parse(&written).unwrap(), Json::from(&value));

            let parsed = |raw: &str| from_str::<Value>(raw).unwrap();
            let items = items(&written).map(|items| items.into_iter().map(parsed).collect());
            assert_eq!(items.as_ref(), value.as_array());
            let members = Members::parse(&written).ok();
            let members = members.map(|all| all.iter().map(|(name, raw)| (name.into(), parsed(raw))).collect());
            assert_eq!(members.as_ref(), value.as_object());
        }
    }
}

#[test]
fn damaged_text_is_refused_exactly_where_serde_refuses_it() {
    let pieces =
        ["", " ", "\u{c}", "\t", ",", ":", "\"", "\\", "\\u", "\\ud800", "[", "]", "{", "}", "0", "-", "+", ".", "e"];
    let (mut random, mut refused) = (Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut written = value(&mut random, 2).to_string();
        let starts: Vec<_> = written.char_indices().map(|(at, _)| at).chain([written.len()]).collect();
        let place = random.usize(..starts.len());
        let end = starts.get(place + random.usize(..2)).unwrap_or(&starts[place]);
        written.replace_range(starts[place]..*end, pieces[random.usize(..pieces.len())]);

        let is_valid = serde_json::from_str::<IgnoredAny>(&written).is_ok();
        assert_eq!(Json::parse(&written).is_ok(), is_valid, "{written}");
        assert_eq!(items(&written).is_some(), is_valid && written.trim_start().starts_with('['), "{written}");
        let is_object = serde_json::from_str::<std::collections::HashMap<String, IgnoredAny>>(&written).is_ok();
        assert_eq!(Members::parse(&written).is_ok(), is_object, "{written}");
        refused += usize::from(!is_valid);
    }
    assert!((5000..15_000).contains(&refused), "{refused}");
}

#[test]
fn a_string_is_written_as_serde_writes_it() {
    let mut random = Rng::with_seed(1);
    for text in (0..1000).map(|_| text(&mut random)).chain([('\0'..='~').collect()]) {
        assert_eq!(Json::object(|object| object.string(&text, &text)), Json::from(&json!({&text: &text})));
    }
}

/// Long enough for several blocks, so that each kind of escape falls across their borders.
fn escaped_string(random: &mut Rng, rare: &[&str]) -> String {
    let usual =
        [r"\\", r#"\""#, r"\n", r"\/", r"\b", r"\f", r"\r", r"\t", r"\u00e9", r"\uABcf", r"\ud83d\uDE42", "u", "é"];
    let rate = random.u8(1..12);
    let piece = |random: &mut Rng| match (random.u8(..100), random.u8(..rate)) {
        (0, _) => rare[random.usize(..rare.len())],
        (_, 0) => usual[random.usize(..usual.len())],
        _ => "a",
    };
    format!("\"{}\"", (0..random.u8(..150)).map(|_| piece(random)).collect::<String>())
}

#[test]
fn a_string_with_many_escapes_ends_where_serde_ends_it() {
    let (mut random, mut refused) = (Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let string =
            escaped_string(&mut random, &["\\", "\"", "\n", "\0", r"\x", r"\u12", r"\u00g0", r"\u00:0", r"\U"]);
        let written = format!("[{string},{}]", &r#""\\ after""#.repeat(random.usize(..2)));
        let written = written.replace(",]", "]");
        let is_valid = serde_json::from_str::<IgnoredAny>(&written).is_ok();
        assert_eq!(Json::parse(&written).is_ok(), is_valid, "{written}");
        if is_valid {
            assert_eq!(Tokens::new(&written).nth(1), Some(&*string));
            let text = serde_json::from_str::<String>(&string).unwrap_or_default();
            assert_eq!(Json::object(|object| object.string("a", &text)), Json::from(&json!({"a": text})));
        }
        refused += usize::from(!is_valid);
    }
    assert!((5000..15_000).contains(&refused), "{refused}");
}

#[test]
fn half_of_a_surrogate_pair_is_never_missed_and_whole_pairs_pass() {
    let mut random = Rng::with_seed(1);
    let (mut found, mut passed) = (0, 0);
    for _ in 0..20_000 {
        let string =
            escaped_string(&mut random, &[r"\ud83d", r"\uDBFF", r"\ude42", r"\uDC00", r"\\ud83d\ude42", r"\ud7ff"]);
        let has_half = serde_json::from_str::<String>(&string).is_err();
        assert!(may_have_lone_surrogate(&string) || !has_half, "{string}");
        found += usize::from(has_half);
        passed += usize::from(!may_have_lone_surrogate(&string) && string.contains(r"\ud83d"));
    }
    assert!(found > 2000 && passed > 2000, "{found} {passed}");
}
