//! Lists a server's skills, and reads their files, each checked against the skill's entry.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Client, ClientError, Operation, RequestOptions, session};
use crate::protocol::skills::{MAIN_FILE, SkillFile, digest, is_same};
use crate::protocol::uri::{normalize_escapes, remove_dot_segments};
use crate::util::json::{Json, Members};
use crate::util::text::quoted;

impl Client {
    /// The entries of the server's skills, as an array. No file is fetched.
    pub fn list_skills(&self, options: RequestOptions) -> Operation {
        self.run("skills/list", options, async |session, context| {
            Ok(session::array(&session.pages_of(&context, "skills/list", "skills").await?))
        })
    }

    /// The entry of one skill, by the URI of its `SKILL.md`.
    pub fn get_skill(&self, uri: &str, options: RequestOptions) -> Operation {
        let params = json!({"uri": uri});
        self.run("skills/get", options, async move |session, context| {
            let result = session.exchange(&context, &session.request("skills/get", &params)).await?;
            let skill = Members::parse(result.as_str()).unwrap_or_default().get("skill").map(Json::compact);
            skill.filter(Json::is_object).ok_or_else(|| ClientError::malformed("skills/get", "it has no skill"))
        })
    }

    /// Reads a file by its path within a skill, such as `SKILL.md`, and gives a result of `resources/read`.
    /// It fails if the file is not the one that `skill`, an entry, describes.
    pub fn read_skill(&self, skill: Value, path: &str, options: RequestOptions) -> Operation {
        let file = match Expected::new(skill, path) {
            Ok(file) => file,
            Err(error) => return Operation::failed(error),
        };
        self.run("resources/read", options, async move |session, context| {
            let mut request = session.request("resources/read", &json!({"uri": file.uri}));
            let result = session.answer_rounds(&context, &mut request).await?;
            let result = result.to_value().map_err(|error| ClientError::malformed("resources/read", error))?;
            let mut items = result["contents"].as_array().into_iter().flatten();
            let item = items.find(|item| is_uri(&item["uri"], &file.uri));
            let item = item.ok_or_else(|| ClientError::malformed("resources/read", "it does not hold the file"))?;
            file.verify(item).map_err(|problem| {
                ClientError::Protocol(format!("{} does not match its skill's entry: {problem}", quoted(&file.uri)))
            })?;
            if file.listed.is_none() {
                context.warn(format!("{} goes unverified, as its skill has no digests", quoted(&file.uri)));
            }
            Ok(Json::from(&json!({"contents": [item]})))
        })
    }
}

/// What an entry says about one file.
struct Expected {
    uri: String,
    /// Its digest and size. A skill that is generated has none.
    listed: Option<Value>,
    /// Present for the skill's own `SKILL.md`.
    front_matter: Option<Value>,
}

impl Expected {
    fn new(skill: Value, path: &str) -> Result<Self, ClientError> {
        let root = skill["uri"].as_str().and_then(|uri| uri.strip_suffix(MAIN_FILE)?.strip_suffix('/'));
        let root = root.ok_or_else(|| ClientError::Invalid(format!("a skill's uri must end in /{MAIN_FILE}")))?;
        let escaped = normalize_escapes(&path.replace('%', "%25").replace('?', "%3F").replace('#', "%23"));
        let missing = || ClientError::Invalid(format!("the skill has no file {}", quoted(path)));
        if escaped.split('/').any(|segment| segment == "..") {
            return Err(missing());
        }
        let uri = format!("{root}{}", remove_dot_segments(&format!("/{escaped}"), false));
        let listed = match skill["resources"].as_array() {
            Some(files) => Some(files.iter().find(|file| is_uri(&file["uri"], &uri)).ok_or_else(missing)?.clone()),
            None => None,
        };
        let front_matter = is_uri(&skill["uri"], &uri).then(|| skill["frontmatter"].clone());
        let uri = listed.as_ref().and_then(|file| file["uri"].as_str()).map_or(uri, String::from);
        Ok(Self { uri, listed, front_matter })
    }

    fn verify(&self, item: &Value) -> Result<(), String> {
        let bytes = match (item.get("text"), item.get("blob")) {
            (Some(Value::String(text)), None) => text.as_bytes().to_vec(),
            (None, Some(Value::String(blob))) => STANDARD.decode(blob).map_err(|_| "its blob is not base64")?,
            _ => return Err("it needs either a text or a blob".into()),
        };
        if let Some(listed) = &self.listed {
            if listed.get("size").is_some_and(|size| *size != bytes.len()) {
                return Err(format!("its size is {} bytes", bytes.len()));
            }
            if listed["digest"] != digest(&bytes) {
                return Err("its digest differs".into());
            }
        }
        let Some(listed) = &self.front_matter else { return Ok(()) };
        let read = SkillFile::parse(&String::from_utf8_lossy(&bytes))?.front_matter.into();
        is_same(listed, &read).then_some(()).ok_or_else(|| "its front matter differs".into())
    }
}

/// Servers differ in which characters of a file's name they escape.
fn is_uri(given: &Value, uri: &str) -> bool {
    let decode = percent_encoding::percent_decode_str;
    given.as_str().is_some_and(|given| decode(given).eq(decode(uri)))
}
