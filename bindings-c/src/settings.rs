//! Settings from languages that do not tell booleans, numbers and strings apart.
//!
//! Perl's `port => $ARGV[0]` is a string and its `legacy_compat => 0` is a number. The field's own type says
//! what was meant, so a value is respelt only where the core refuses it as it was given.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Error, Segment};

type Refusal = Error<serde_json::Error>;

pub(crate) fn read<T: DeserializeOwned>(mut settings: Value) -> Result<T, Refusal> {
    let attempt = |settings: &Value| serde_path_to_error::deserialize::<_, T>(settings);
    let mut outcome = attempt(&settings);
    let mut respelt = Vec::new();
    while let Err(refusal) = outcome {
        let place = pointer_to(&refusal);
        let spellings = settings.pointer(&place).filter(|_| !respelt.contains(&place)).map(spellings);
        let accepted = spellings.into_iter().flatten().find_map(|spelling| {
            *settings.pointer_mut(&place)? = spelling;
            Some(attempt(&settings)).filter(|next| !next.as_ref().is_err_and(|next| pointer_to(next) == place))
        });
        outcome = accepted.ok_or(refusal)?;
        respelt.push(place);
    }
    outcome
}

fn pointer_to(refusal: &Refusal) -> String {
    let step = |segment: &Segment| match segment {
        Segment::Seq { index } => format!("/{index}"),
        other => format!("/{}", other.to_string().replace('~', "~0").replace('/', "~1")),
    };
    refusal.path().iter().map(step).collect()
}

fn spellings(value: &Value) -> Vec<Value> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return Vec::new(),
    };
    let flag = match text.as_str() {
        "1" | "true" => Some(true),
        "0" | "false" | "" => Some(false),
        _ => None,
    };
    let number = text.trim().parse().ok().map(Value::Number);
    // One string where a list belongs is a list of one.
    let list = (value.is_string() && !text.is_empty()).then(|| vec![value.clone()].into());
    [flag.map(Value::Bool), number, Some(text.into()), list].into_iter().flatten().collect()
}
