//! The blocks that tool results and prompts are made of.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::util::json::ObjectWriter;

/// A content block: text, an image, audio, a link to a resource or an embedded resource.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Content(pub(crate) Block);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Block {
    /// Nearly every block is bare text, which needs no JSON tree.
    Text(String),
    Other(Value),
}

/// Bytes as the protocol writes them.
pub fn base64_text(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

/// Takes the line ends out of base64, and refuses what is none. Some clients would refuse the whole result.
pub(crate) fn tidy_base64(data: Option<&mut Value>) -> Result<(), String> {
    let Some(Value::String(text)) = data else { return Ok(()) };
    // Without an early exit, the compiler checks many bytes at once.
    let is_base64 = |text: &str| {
        let is_sign = |byte| (byte == b'+') | (byte == b'/') | (byte == b'=') | (byte == b'-') | (byte == b'_');
        text.bytes().fold(true, |all, byte| all & (byte.is_ascii_alphanumeric() | is_sign(byte)))
    };
    if !is_base64(text) {
        *text = text.split_ascii_whitespace().collect();
        if !is_base64(text) {
            return Err("the data of a picture, a sound or a blob must be base64".into());
        }
    }
    Ok(())
}

impl Content {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Block::Text(text.into()))
    }

    /// An image.
    pub fn image(bytes: &[u8], mime_type: &str) -> Self {
        Self::media("image", bytes, mime_type)
    }

    /// A sound.
    pub fn audio(bytes: &[u8], mime_type: &str) -> Self {
        Self::media("audio", bytes, mime_type)
    }

    fn media(kind: &str, bytes: &[u8], mime_type: &str) -> Self {
        // `json!` would copy the data.
        let mut block = json!({"type": kind, "data": null, "mimeType": mime_type});
        block["data"] = base64_text(bytes).into();
        Self(Block::Other(block))
    }

    /// A link to a resource that the client may read.
    pub fn link(uri: &str, name: &str) -> Self {
        Self(Block::Other(json!({"type": "resource_link", "uri": uri, "name": name})))
    }

    /// The text of a resource, in place.
    pub fn embedded_text(uri: &str, mime_type: &str, text: &str) -> Self {
        Self(Block::Other(json!({"type": "resource", "resource": {"uri": uri, "mimeType": mime_type, "text": text}})))
    }

    /// The bytes of a resource, in place.
    pub fn embedded_bytes(uri: &str, mime_type: &str, bytes: &[u8]) -> Self {
        let mut block = json!({"type": "resource", "resource": {"uri": uri, "mimeType": mime_type}});
        block["resource"]["blob"] = base64_text(bytes).into();
        Self(Block::Other(block))
    }

    /// See [`tidy_base64`].
    pub(crate) fn tidy(&mut self) -> Result<(), String> {
        let Block::Other(block) = &mut self.0 else { return Ok(()) };
        match block["type"].as_str() {
            Some("image" | "audio") => tidy_base64(block.get_mut("data")),
            Some("resource") => tidy_base64(block.pointer_mut("/resource/blob")),
            _ => Ok(()),
        }
    }

    /// Writes the block's members. Its long strings are the bulk of a reply.
    pub(crate) fn write(&self, block: &mut ObjectWriter<'_>) {
        match &self.0 {
            Block::Text(text) => {
                block.verbatim(r#""type":"text""#);
                block.string("text", text);
            }
            Block::Other(members) => write_members(members, block),
        }
    }
}

fn write_members(members: &Value, object: &mut ObjectWriter<'_>) {
    for (name, member) in members.as_object().into_iter().flatten() {
        match member {
            Value::String(text) => object.string(name, text),
            Value::Object(_) => object.object(name, |inner| write_members(member, inner)),
            _ => object.value(name, member),
        }
    }
}

/// Takes a block in its wire form, with any annotations, or a bare string as text.
impl TryFrom<Value> for Content {
    type Error = String;

    fn try_from(block: Value) -> Result<Self, String> {
        if let Value::String(text) = block {
            return Ok(Self::text(text));
        }
        let needed: &[&str] = match block["type"].as_str() {
            Some("text") => &["/text"],
            Some("image" | "audio") => &["/data", "/mimeType"],
            Some("resource_link") => &["/uri", "/name"],
            Some("resource") if block["resource"]["blob"].is_string() => &["/resource/uri"],
            Some("resource") => &["/resource/uri", "/resource/text"],
            _ => {
                return Err("a content block needs a type: text, image, audio, resource_link or resource".into());
            }
        };
        match needed.iter().find(|field| !block.pointer(field).is_some_and(Value::is_string)) {
            Some(field) => Err(format!("a content block of type {} needs a string at {field}", block["type"])),
            None => Ok(Self(Block::Other(block))),
        }
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Block::Text(text) => {
                let mut block = serializer.serialize_map(Some(2))?;
                block.serialize_entry("type", "text")?;
                block.serialize_entry("text", text)?;
                block.end()
            }
            Block::Other(block) => block.serialize(serializer),
        }
    }
}

/// Who says a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The person.
    #[default]
    User,
    /// The model.
    Assistant,
}

/// One message of a prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PromptMessage {
    /// Who says it.
    #[serde(default)]
    pub role: Role,
    /// What is said.
    pub content: Content,
}
