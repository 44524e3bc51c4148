//! Splits a message and its `params` in one pass, since `params` is nearly all of a long message.

use std::fmt;

use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::util::json::{Members, Text};

/// The members of `params`: none if it is absent or null, and `None` if it is not an object.
pub(crate) type Params<'a> = Option<Members<'a>>;

pub(crate) struct Envelope<'a> {
    pub(crate) members: Members<'a>,
    pub(crate) params: Params<'a>,
}

impl<'a> Envelope<'a> {
    pub(crate) fn parse(text: &'a str) -> serde_json::Result<Self> {
        // Valid JSON can be undecodable, as half a surrogate pair is. A refusal of such `params` still needs the id.
        serde_json::from_str(text).or_else(|_| Ok(Self { members: Members::parse(text)?, params: None }))
    }
}

impl<'de> Deserialize<'de> for Envelope<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ReadEnvelope)
    }
}

struct ReadEnvelope;

impl<'de> Visitor<'de> for ReadEnvelope {
    type Value = Envelope<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut envelope = Envelope { members: Members::default(), params: Some(Members::default()) };
        while let Some(Text(name)) = map.next_key()? {
            if name == "params" {
                envelope.params = map.next_value_seed(ReadParams)?;
            } else {
                envelope.members.push(name, map.next_value::<&RawValue>()?.get());
            }
        }
        Ok(envelope)
    }
}

struct ReadParams;

impl<'de> serde::de::DeserializeSeed<'de> for ReadParams {
    type Value = Params<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! no_object {
    ($($method:ident: $scalar:ty),*) => {
        $(fn $method<E: Error>(self, _: $scalar) -> Result<Self::Value, E> {
            Ok(None)
        })*
    };
}

impl<'de> Visitor<'de> for ReadParams {
    type Value = Params<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Members::deserialize(serde::de::value::MapAccessDeserializer::new(map)).map(Some)
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Some(Members::default()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| None)
    }

    no_object!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
}
