//! Serves a folder of skills. Each file becomes a resource, and the entry of a `SKILL.md` also describes its skill.

mod folder;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use self::folder::Segments;
use super::Server;
use super::registry::{Entry, EntryKind};
use crate::handler::{Call, Handler};
use crate::protocol::Resource;
use crate::protocol::extensions::SKILLS_EXTENSION;
use crate::protocol::skills::{MAIN_FILE, digest};
use crate::util::error::Error;
use crate::util::log::LogLevel;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

impl Server {
    /// Offers the skills in a folder: each folder in it, at any depth, that has a `SKILL.md`.
    ///
    /// The files are read now, so what is served always matches its digest. Hidden files are left out, and so are
    /// links that lead out of the folder. If one skill cannot be offered, none is.
    pub fn add_skills(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let warn = |text: String| self.config().logger.log(LogLevel::Warning, &text);
        let folder::Contents { files, mut skills } = folder::read(folder.as_ref(), warn).map_err(Error::Invalid)?;
        let describe = |(path, bytes): (&Segments, &Vec<u8>)| {
            (path.clone(), json!({"uri": uri_of(path), "digest": digest(bytes), "size": bytes.len()}))
        };
        let described: BTreeMap<Segments, Value> = files.iter().map(describe).collect();
        let mut entries = Vec::new();
        for (path, bytes) in files {
            let Some((name, parent)) = path.split_last() else { continue };
            let (size, contents) = (Some(bytes.len() as u64), FileContents::new(bytes));
            let mime_type = Some(contents.media_type(name).into());
            let mut resource = Resource { size, mime_type, ..Resource::new(uri_of(&path), name) };
            let skill = (name == MAIN_FILE).then(|| skills.remove(parent)).flatten().map(|front_matter| {
                let text = |field: &str| front_matter.get(field).and_then(Value::as_str).map(String::from);
                (resource.name, resource.description) = (text("name").unwrap_or_default(), text("description"));
                let within = described.range(parent.to_vec()..).take_while(|(path, _)| path.starts_with(parent));
                let resources: Vec<_> = within.map(|(_, file)| file).collect();
                Arc::new(json!({"uri": resource.uri, "frontmatter": front_matter, "resources": resources}))
            });
            let extension = Some((SKILLS_EXTENSION.into(), json!({"directoryRead": true})));
            entries.push(Entry { skill, extension, ..Entry::resource(resource, Arc::new(contents), self.config())? });
        }
        let uris: Vec<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        entries.into_iter().enumerate().try_for_each(|(index, entry)| {
            let undo = |_: &Error| uris[..index].iter().for_each(|uri| _ = self.remove(EntryKind::Resources, uri));
            self.add(EntryKind::Resources, entry).inspect_err(undo)
        })
    }
}

fn uri_of(path: &[String]) -> String {
    let segments: Vec<_> = path.iter().map(|segment| utf8_percent_encode(segment, RESERVED).to_string()).collect();
    format!("skill://{}", segments.join("/"))
}

enum FileContents {
    Text(String),
    Binary(Vec<u8>),
}

impl FileContents {
    fn new(bytes: Vec<u8>) -> Self {
        if bytes.contains(&0) {
            return Self::Binary(bytes);
        }
        String::from_utf8(bytes).map_or_else(|error| Self::Binary(error.into_bytes()), Self::Text)
    }

    fn media_type(&self, name: &str) -> &'static str {
        let guessed = mime_guess::from_path(name).first_raw();
        match self {
            // A `.ts` file that is text is no video.
            Self::Text(_) => guessed.filter(|guessed| !guessed.starts_with("video/")).unwrap_or("text/plain"),
            Self::Binary(_) => guessed.unwrap_or("application/octet-stream"),
        }
    }
}

impl Handler for FileContents {
    fn call(&self, call: Call) {
        match self {
            Self::Text(text) => call.finish(text.as_str()),
            Self::Binary(bytes) => call.finish(bytes.clone()),
        }
    }
}
