//! Skills: folders of instructions for an agent, as servers describe them and clients verify them.

mod front_matter;

use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::front_matter::SkillFile;

/// The file that makes a folder a skill.
pub(crate) const MAIN_FILE: &str = "SKILL.md";

pub(crate) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".into(), |text: String, byte| text + &format!("{byte:02x}"))
}

/// Whether two readings of front matter agree. Some languages cannot tell `1.0` from `1`.
#[cfg_attr(not(feature = "client"), allow(dead_code))]
pub(crate) fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_same(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            let is_in_other = |(name, value)| other.get::<String>(name).is_some_and(|other| is_same(value, other));
            one.len() == other.len() && one.iter().all(is_in_other)
        }
        _ => one == other,
    }
}
