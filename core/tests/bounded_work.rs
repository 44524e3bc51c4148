//! Checking a value takes time and memory in proportion to it, whatever the schema.
//!
//! The values are so deep that work which multiplied with each level would never end. Memory is counted, and so is
//! work that allocates. Any other runs into a deadline that is hundreds of times what a case takes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use ferrule_core::schema::Schema;
use serde_json::{Value, json};

const DEADLINE: Duration = Duration::from_secs(120);
/// Past this in one case, allocation fails, which ends the test before it can harm the machine.
const HARD_LIMIT: usize = 1 << 30;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
// SAFETY: every call is passed on to the system's allocator, or fails with a null pointer.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        if ALLOCATED.get() > HARD_LIMIT { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The result of some work, and all the bytes that it asked for, freed or not.
fn counted<T>(work: impl FnOnce() -> T) -> (T, usize) {
    ALLOCATED.set(0);
    (work(), ALLOCATED.replace(0))
}

/// Runs each seed in turn, on a stack like the library's own.
fn for_seeds(count: u64, case: fn(&mut Rng)) {
    let (done, progress) = mpsc::channel();
    let cases = move || {
        for seed in 0..count {
            case(&mut Rng::with_seed(seed));
            done.send(()).unwrap();
        }
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(cases).unwrap();
    for seed in 0..count {
        progress.recv_timeout(DEADLINE).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
}

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

/// A union of objects that hold it again under `next`, and an integer under `n`. Returns how many there are.
fn recursive_union(random: &mut Rng) -> (Value, usize) {
    let (count, is_tagged) = (random.usize(2..6), random.bool());
    let (anchor, node) = match random.u8(..4) {
        0 => ("$anchor", json!({"$ref": "#node"})),
        1 => ("$dynamicAnchor", json!({"$dynamicRef": "#node"})),
        _ => ("$comment", json!({"$ref": "#/$defs/node"})),
    };
    let mut definitions = json!({});
    for index in 0..count {
        let next = match random.u8(..5) {
            0 => json!({"anyOf": [node, {"type": "null"}]}),
            1 => json!({"allOf": [node, node]}),
            2 => json!({"if": {"type": "object"}, "then": node, "else": false}),
            _ => node.clone(),
        };
        let op = if is_tagged { json!({"const": format!("op{index}")}) } else { json!({"type": "string"}) };
        let mut members = [("op", op), ("next", next), ("n", json!({"type": "integer"}))];
        random.shuffle(&mut members);
        let mut branch = json!({"type": "object", "properties": Value::from_iter(members), "required": ["op"]});
        if random.bool() {
            branch = json!({"allOf": [branch]});
        } else if random.bool() {
            branch["additionalProperties"] = false.into();
        }
        if random.bool() {
            branch["unevaluatedProperties"] = false.into();
        }
        definitions[format!("b{index}")] = branch;
    }
    let branches: Vec<_> = (0..count).map(|index| json!({"$ref": format!("#/$defs/b{index}")})).collect();
    definitions["node"] = json!({anchor: "node", if is_tagged && random.bool() { "oneOf" } else { "anyOf" }: branches});
    if random.bool() {
        definitions["node"]["unevaluatedProperties"] = false.into();
    }
    (json!({"$ref": "#/$defs/node", "$defs": definitions}), count)
}

fn chain(ops: &[usize], leaf: Value) -> Value {
    let mut value = json!({"op": "op0", "n": leaf});
    for op in ops {
        value = Value::from_iter([("next", value), ("op", format!("op{op}").into()), ("n", 1.into())]);
    }
    value
}

#[test]
fn a_recursive_union_is_refused_or_repaired_at_any_depth() {
    for_seeds(60, |random| {
        let (source, branches) = recursive_union(random);
        let schema = Schema::compile(source).unwrap();
        // The first refusal also compiles what explains it.
        schema.admit(&mut chain(&[0, 1], "x".into())).unwrap_err();
        let ops: Vec<_> = (0..pick(random, &[12, 60, 127, 400])).map(|_| random.usize(..branches)).collect();
        let most = (1 << 20) + (64 << 10) * ops.len();
        for leaf in [json!("x"), json!("1"), json!(1.0)] {
            let (mut value, is_wrong) = (chain(&ops, leaf.clone()), leaf == "x");
            let ((checked, admitted), bytes) = counted(|| (schema.check(&value), schema.admit(&mut value)));
            let case = format!("{leaf} at depth {} of {}", ops.len(), schema.source());
            assert!(bytes < most, "{bytes} bytes for {case}");
            if is_wrong {
                assert_eq!(checked, admitted.map(drop), "{case}");
                let problem = checked.unwrap_err();
                assert!(problem.ends_with(r#"next.n: expected integer, got "x""#), "{problem} for {case}");
            } else {
                assert!(admitted == Ok(true) && value == chain(&ops, 1.into()), "{admitted:?} for {case}");
            }
        }
    });
}

/// Any mix of the keywords that hold schemas. It refers to definitions from `first` on, and to all from within a value.
fn tangle(random: &mut Rng, depth: u8, first: usize) -> Value {
    let same = |random: &mut Rng| tangle(random, depth - 1, first);
    let inner = |random: &mut Rng| tangle(random, depth - 1, 0);
    match random.u8(if depth == 0 { 0..4 } else { 2..17 }) {
        0 => json!({"type": pick(random, &["integer", "object", "array", "string"])}),
        1 => json!({pick(random, &["minimum", "maxLength", "minProperties", "maxItems", "const"]): 1}),
        2 | 3 if first >= 4 => json!({"required": ["a"]}),
        2 | 3 => json!({"$ref": format!("#/$defs/{}", random.usize(first..4))}),
        4 => json!({"properties": {"a": inner(random), "b": inner(random)}}),
        5 => json!({"patternProperties": {"^a": inner(random)}, "additionalProperties": inner(random)}),
        6 => json!({"prefixItems": [inner(random)], "items": inner(random)}),
        7 => json!({pick(random, &["contains", "propertyNames"]): inner(random)}),
        8 => json!({"not": same(random)}),
        9 => json!({"if": same(random), "then": same(random), "else": same(random)}),
        10 => json!({"dependentSchemas": {"a": same(random)}}),
        11 | 12 => {
            let rest = if random.bool() { inner(random) } else { false.into() };
            json!({"anyOf": [same(random), same(random)], pick(random, &["unevaluatedProperties", "unevaluatedItems"]): rest})
        }
        _ => json!({pick(random, &["anyOf", "oneOf", "allOf"]): [same(random), same(random), same(random)]}),
    }
}

fn deep_value(random: &mut Rng, depth: usize) -> Value {
    let leaf = |random: &mut Rng| {
        [json!(1), json!(0), json!(2.0), json!("1"), json!("xx"), json!("[1]")][random.usize(..6)].clone()
    };
    let (mut value, arrays) = (leaf(random), pick(random, &[0, 1, 2]));
    for _ in 0..depth {
        value = match (random.u8(..2) < arrays, random.bool()) {
            (true, true) => Value::from(vec![value]),
            (true, false) => Value::from(vec![value, leaf(random)]),
            (false, true) => Value::from_iter([("a", value)]),
            (false, false) => Value::from_iter([("a", value), ("b", leaf(random))]),
        };
    }
    value
}

/// `may_loop` lets a schema come back to itself on one value, for which JSON Schema defines no result.
fn tangled_schema(random: &mut Rng, may_loop: bool) -> Value {
    let definition = |index: usize| (index.to_string(), tangle(random, 3, if may_loop { 0 } else { index + 1 }));
    json!({"$ref": "#/$defs/0", "$defs": (0..4).map(definition).collect::<Value>()})
}

fn check_tangle(random: &mut Rng, may_loop: bool) {
    let mut source = tangled_schema(random, may_loop);
    if random.bool() {
        source = serde_json::from_str(&source.to_string().replace("unevaluated", "ignored")).unwrap();
    }
    let schema = Schema::compile(source).unwrap();
    for depth in [0, 1, 1, 2, 2, 3, 5, 120, 120] {
        let mut value = deep_value(random, depth);
        let case = format!("{value} under {}", schema.source());
        let (admitted, bytes) = counted(|| schema.admit(&mut value));
        assert!(bytes < 64 << 20, "{bytes} bytes for {case}");
        match admitted {
            Ok(_) => assert_eq!(schema.check(&value), Ok(()), "{case}"),
            Err(problem) => {
                assert!(problem.len() < 20_000 && (may_loop || !problem.contains("does not fit")), "{case}")
            }
        }
    }
}

#[test]
fn any_refusal_is_explained_within_bounds() {
    for_seeds(400, |random| check_tangle(random, false));
}

#[test]
fn a_schema_that_loops_on_one_value_is_within_bounds_too() {
    for_seeds(400, |random| check_tangle(random, true));
}

#[test]
fn the_verdict_is_that_of_the_validator() {
    for_seeds(400, |random| {
        let source = tangled_schema(random, false);
        let (schema, validator) =
            (Schema::compile(source.clone()).unwrap(), jsonschema::validator_for(&source).unwrap());
        for depth in (0..3).cycle().take(30) {
            let value = deep_value(random, depth);
            assert_eq!(schema.check(&value).is_ok(), validator.is_valid(&value), "{value} under {source}");
        }
    });
}

#[test]
fn what_is_too_deep_to_follow_is_refused() {
    for_seeds(1, |_| {
        let mut again = json!({"items": {"$ref": "#/$defs/list"}, "unevaluatedItems": false});
        for _ in 0..9 {
            again = json!({"allOf": [again]});
        }
        let schema = Schema::compile(json!({"not": {"$ref": "#/$defs/list"}, "$defs": {"list": again}})).unwrap();
        let value = (0..500).fold(json!([]), |inner, _| Value::from(vec![inner]));
        assert!(schema.check(&value).unwrap_err().contains("too deeply"));
    });
}

#[test]
fn references_that_double_with_each_step_are_followed_once() {
    for_seeds(3, |random| {
        let keyword = pick(random, &["anyOf", "allOf", "oneOf"]);
        let step = |index: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", index + 1)});
            (index.to_string(), if index == 60 { json!({"type": "integer"}) } else { json!({keyword: [next, next]}) })
        };
        let schema =
            Schema::compile(json!({"$ref": "#/$defs/0", "$defs": (0..=60).map(step).collect::<Value>()})).unwrap();
        assert_eq!(schema.admit(&mut json!("x")), Err(r#"expected integer, got "x""#.into()));
        assert_eq!(schema.admit(&mut json!("1")).is_ok(), keyword != "oneOf");
    });
}

#[test]
fn rows_that_are_fine_or_never_shown_cost_no_memory() {
    let row = json!({"type": "object", "properties": {"id": {"type": "integer"}, "price": {"type": "number"}}});
    let schema = Schema::compile(json!({"type": "array", "items": row})).unwrap();
    let cost = |fine: usize, wrong: usize| {
        let rows = [vec![json!({"id": 1, "price": 7.0}); fine], vec![json!({"id": "x", "price": 7.0}); wrong]];
        let mut rows = Value::from(rows.concat());
        let (admitted, bytes) = counted(|| schema.admit(&mut rows));
        assert_eq!(admitted.is_ok(), wrong == 0);
        bytes
    };
    cost(1, 1);
    assert_eq!(cost(9000, 0), cost(1000, 0));
    assert_eq!(cost(0, 1000), cost(0, 20));
    assert_eq!(cost(9000, 1), cost(1000, 1));
}
