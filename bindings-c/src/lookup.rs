//! Finds the value that a getter's path names, and converts it.

use std::collections::HashMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;

use ferrule_core::{Context, Json, Object};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::callback::CallId;
use crate::calls::OpenCall;
use crate::pointers::{Text, fill};
use crate::status::{FERRULE_NOT_FOUND, FERRULE_WRONG_TYPE, Fault, Result, Status, guard};

/// Below this, a float that has no fraction stands for exactly one integer.
const EXACT_FLOATS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

#[derive(Clone, Copy)]
pub(crate) enum Source {
    Arguments,
    Facts,
}

impl Source {
    pub(crate) fn read<T>(
        self,
        call: CallId,
        path: &Text,
        out: Option<&mut MaybeUninit<T>>,
        convert: impl FnOnce(Found<'_>) -> Result<T>,
    ) -> Status {
        guard(|| {
            fill(out, "value", || {
                let (call, path) = (OpenCall::find(call)?, path.get("path")?);
                let steps = steps(path);
                let fact;
                let (root, rest) = match self {
                    Self::Arguments => (call.context.arguments(), &steps[..]),
                    Self::Facts => {
                        let name = steps.first().map_or("", String::as_str);
                        fact = self::fact(&call, name)?.ok_or_else(|| absent(path))?;
                        (&fact, &steps[1..])
                    }
                };
                let value = rest.iter().try_fold(root, |value, step| match value {
                    Value::Array(items) => items.get(step.parse::<usize>().ok()?),
                    _ => value.get(step),
                });
                let value = value.ok_or_else(|| absent(path))?;
                convert(Found { source: self, call: &call, path, steps: &steps, value })
            })
        })
    }
}

fn steps(path: &str) -> Vec<String> {
    match path.strip_prefix('/') {
        Some(pointer) => pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect(),
        None if path.is_empty() => Vec::new(),
        None => vec![path.into()],
    }
}

fn absent(path: &str) -> Fault {
    Fault::new(FERRULE_NOT_FOUND, format!("{path:?} has no value"))
}

fn fact(call: &OpenCall, name: &str) -> Result<Option<Value>> {
    let context = &call.context;
    Ok(match name {
        "kind" => Some(context.kind().as_str().into()),
        "target" => Some(context.target().into()),
        "requestId" => serde_json::from_str(context.request_id().as_json()).ok(),
        "meta" => Some(context.meta().into()),
        "clientInfo" => context.client_info(),
        "clientCapabilities" => Some(context.client_capabilities()),
        "extensions" => Some(context.extensions().into()),
        "span" => Some(json!(context.span())),
        "headers" => headers(context).map(Value::from),
        "principal" => context.principal().map(|principal| json!(principal)),
        "inputResponses" => context.input_responses().cloned().map(Value::from),
        "requestState" => context.request_state().and_then(|state| state.to_value().ok()),
        "answer" => call.answer().and_then(|answer| answer.ok()),
        "answerError" => call.answer().and_then(|answer| answer.err()).map(|error| json!(error)),
        _ => return Err(Fault::invalid(format!("{name:?} is not a fact about a call; see ferrule_info_string"))),
    })
}

/// A header that came more than once has its values joined, as HTTP defines.
fn headers(context: &Context) -> Option<Object> {
    let headers = context.headers()?;
    let joined = |name| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join(", ")
    };
    Some(headers.keys().map(|name| (name.to_string(), joined(name).into())).collect())
}

/// The same walk over text, for numbers that parsing would round.
fn exact_text<'a>(json: &'a Json, steps: &[String]) -> Option<&'a str> {
    steps.iter().try_fold(json.as_str(), |text, step| {
        let child = match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(items) => *items.get(step.parse::<usize>().ok()?)?,
            Err(_) => *serde_json::from_str::<HashMap<String, &RawValue>>(text).ok()?.get(step)?,
        };
        Some(child.get())
    })
}

pub(crate) struct Found<'a> {
    source: Source,
    call: &'a OpenCall,
    path: &'a str,
    steps: &'a [String],
    value: &'a Value,
}

impl Found<'_> {
    pub(crate) fn string(&self, length: Option<&mut MaybeUninit<usize>>) -> Result<*const c_char> {
        let text = self.expect(self.value.as_str(), "a string")?;
        match length {
            Some(length) => _ = length.write(text.len()),
            None => self.expect((!text.contains('\0')).then_some(()), "a string without NUL characters")?,
        }
        Ok(self.call.lend(text))
    }

    pub(crate) fn integer(&self) -> Result<i64> {
        let whole = self.value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < EXACT_FLOATS);
        self.expect(self.value.as_i64().or(whole.map(|number| number as i64)), "an integer that fits in 64 bits")
    }

    pub(crate) fn double(&self) -> Result<f64> {
        self.expect(self.value.as_f64(), "a number")
    }

    pub(crate) fn boolean(&self) -> Result<bool> {
        self.expect(self.value.as_bool(), "a boolean")
    }

    pub(crate) fn count(&self) -> Result<usize> {
        let count = self.value.as_array().map(Vec::len).or(self.value.as_object().map(Object::len));
        self.expect(count, "an array or an object")
    }

    pub(crate) fn json(&self) -> Result<*const c_char> {
        let context = &self.call.context;
        let exact = match (self.source, self.steps) {
            (Source::Arguments, steps) => context.has_big_numbers().then(|| (context.arguments_json(), steps)),
            (Source::Facts, [name, steps @ ..]) if name == "requestState" => {
                context.request_state().map(|state| (state.clone(), steps))
            }
            (Source::Facts, _) => None,
        };
        if let Some((exact, steps)) = exact {
            return exact_text(&exact, steps).map(|text| self.call.lend(text)).ok_or_else(|| absent(self.path));
        }
        Ok(self.call.lend(&self.value.to_string()))
    }

    fn expect<T>(&self, converted: Option<T>, wanted: &str) -> Result<T> {
        converted.ok_or_else(|| match self.value {
            Value::Null => absent(self.path),
            _ => Fault::new(FERRULE_WRONG_TYPE, format!("{:?} must be {wanted}", self.path)),
        })
    }
}
