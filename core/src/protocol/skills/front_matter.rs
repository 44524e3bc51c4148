//! Reads the YAML at the top of a `SKILL.md`, as people save it.

use serde_json::Value;

use crate::protocol::Object;

const LONGEST_FRONT_MATTER: usize = 64 << 10;

/// A `SKILL.md` that has been read.
#[derive(Debug, Clone, PartialEq)]
pub struct SkillFile {
    /// Every field of the front matter.
    pub front_matter: Object,
    /// The file, mended where a strict reader would otherwise find no front matter, or other fields.
    pub text: String,
}

impl SkillFile {
    /// Takes a byte-order mark, any line ends, blank lines before the front matter, and text that lacks its quotes.
    pub fn parse(saved: &str) -> Result<Self, String> {
        let text = saved.trim_start_matches('\u{feff}').trim_start();
        let mut lines = text.split_inclusive(['\n', '\r']);
        let is_fence = |line: &str| line.trim_end() == "---";
        let opening = lines.next().filter(|line| is_fence(line)).ok_or("it must begin with a line of ---")?;
        let length: usize = lines.take_while(|line| !is_fence(line)).map(str::len).sum();
        let (yaml, rest) = text[opening.len()..].split_at(length);
        if rest.is_empty() {
            return Err("its front matter must end with a line of ---".into());
        }
        if yaml.len() > LONGEST_FRONT_MATTER {
            return Err(format!("its front matter is longer than {LONGEST_FRONT_MATTER} bytes"));
        }
        let yaml = format!("{opening}{yaml}").replace("\r\n", "\n").replace('\r', "\n");
        let yaml = yaml.split_once('\n').map_or("", |(_, fields)| fields);
        let is_exact_fence = |text: &str| text.starts_with("---\n") || text.starts_with("---\r\n");
        let (front_matter, mended) = match fields(yaml) {
            Ok(front_matter) if is_exact_fence(text) && is_exact_fence(rest) => {
                return Ok(Self { front_matter, text: text.into() });
            }
            Ok(front_matter) => (front_matter, yaml.into()),
            Err(problem) => {
                let mended: String = entries(yaml).into_iter().map(with_quotes_if_needed).collect();
                (fields(&mended).map_err(|_| format!("its front matter is not valid YAML: {problem}"))?, mended)
            }
        };
        let after_fence = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        let body = after_fence.strip_prefix("\r\n").or(after_fence.get(1..)).unwrap_or_default();
        Ok(Self { front_matter, text: format!("---\n{mended}---\n{body}") })
    }

    /// The skill's name, if the front matter has all that a skill needs.
    pub(crate) fn name(&self) -> Result<&str, String> {
        let text = |field| {
            let given = self.front_matter.get(field).and_then(Value::as_str).filter(|text| !text.trim().is_empty());
            given.ok_or_else(|| format!("its front matter needs a {field}, which is text"))
        };
        let (name, _) = (text("name")?, text("description")?);
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9'));
        if name.len() > 64 || !name.split('-').all(is_word) {
            return Err(format!("its name must be up to 64 of a-z, 0-9 and single hyphens, not {name:?}"));
        }
        Ok(name)
    }
}

fn fields(yaml: &str) -> Result<Object, String> {
    // As YAML 1.2 has it, which is how hosts will read the same text: `no` and `1_000` are strings.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        allow_numeric_underscores: false,
        with_snippet: false,
    };
    // The line in place of the fence keeps the numbers in errors those of the file.
    serde_saphyr::from_str_with_options(&format!("\n{yaml}"), options).map_err(|error| error.to_string())
}

/// Each top-level field, with the lines that belong to it.
fn entries(yaml: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in yaml.split_inclusive('\n') {
        match entries.last_mut() {
            Some(entry) if line.starts_with([' ', '\t', '\n', '-']) => entry.push_str(line),
            _ => entries.push(line.into()),
        }
    }
    entries
}

/// Agents take `description: Use when: asked` for text, so many skills are written that way.
fn with_quotes_if_needed(entry: String) -> String {
    let Some((key, value)) = entry.split_once(':').filter(|(key, _)| !key.contains(['\n', '#'])) else { return entry };
    // After the colon there may be no space, or one that YAML does not count.
    let value = value.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    let spaced = format!("{key}: {value}");
    let first_line = value.lines().next().unwrap_or_default().trim();
    let is_alias = first_line.starts_with('*') && !first_line.contains(' ');
    if first_line.is_empty() || first_line.starts_with(['|', '>']) || is_alias || fields(&spaced).is_ok() {
        return spaced;
    }
    let lines: Vec<_> = value.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    format!("{key}: {}\n", Value::from(lines.join(" ")))
}
