//! Matching URIs against RFC 6570 templates.

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Map, Value};

use crate::error::quoted;

/// A template compiled for matching, which takes time linear in the URI.
#[derive(Debug, Clone)]
pub struct UriTemplate {
    pattern: Regex,
    path: Vec<PathVariable>,
    query: Vec<String>,
}

#[derive(Debug, Clone)]
struct PathVariable {
    name: String,
    spans_slashes: bool,
}

impl UriTemplate {
    /// Compiles `{name}`, `{+name}`, `{name*}`, `{/name}`, `{.name}` and a final `{?a,b}`.
    pub fn parse(template: &str) -> Result<Self, String> {
        let mut pattern = String::from("(?s)^");
        let (mut path, mut query) = (Vec::new(), Vec::new());
        let mut rest = template;
        while !rest.is_empty() {
            let (literal, expression) = match rest.split_once('{') {
                Some((literal, open)) => {
                    let (expression, after) = open.split_once('}').ok_or("a { is never closed")?;
                    rest = after;
                    (literal, Some(expression))
                }
                None => (std::mem::take(&mut rest), None),
            };
            if literal.contains('}') {
                return Err("a } has no {".into());
            }
            let continues_query = literal.is_empty() && expression.is_some_and(|e| e.starts_with('&'));
            if !query.is_empty() && !continues_query {
                return Err("the query must come last".into());
            }
            pattern += &regex::escape(literal);
            let Some(expression) = expression else { break };
            if let Some(names) = expression.strip_prefix(['?', '&']) {
                query.extend(names.split(',').map(|name| name.trim().to_owned()));
                continue;
            }
            let name = expression.strip_prefix(['+', '/', '.']).unwrap_or(expression);
            let operator = &expression[..expression.len() - name.len()];
            let spans_slashes = operator == "+" || name.ends_with('*');
            pattern += &regex::escape(operator.trim_start_matches('+'));
            pattern += if spans_slashes { "([^?#]+)" } else { "([^/?#]+)" };
            path.push(PathVariable { name: name.trim_end_matches('*').trim().into(), spans_slashes });
        }
        pattern += if query.is_empty() { "$" } else { "(?:[?&]([^#]*))?$" };
        let template = Self { pattern: Regex::new(&pattern).map_err(|error| error.to_string())?, path, query };
        let names: Vec<&str> = template.variables().collect();
        for (index, name) in names.iter().enumerate() {
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                return Err(format!("{name:?} is not a variable name; use {{name}}, {{+name}}, {{name*}} or {{?a,b}}"));
            }
            if names[..index].contains(name) {
                return Err(format!("{name:?} appears twice"));
            }
        }
        Ok(template)
    }

    /// The names of all variables.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.path.iter().map(|variable| &variable.name).chain(&self.query).map(String::as_str)
    }

    /// The decoded variables, or `None` if `uri` has another shape. A value that could leave a folder is an error.
    pub fn matches(&self, uri: &str) -> Option<Result<Map<String, Value>, String>> {
        let captures = self.pattern.captures(uri)?;
        let read = || {
            let mut values = Map::new();
            for (index, variable) in self.path.iter().enumerate() {
                let value = decode(&variable.name, &captures[index + 1])?;
                // Joining an absolute path to a folder discards the folder.
                if value.starts_with(['/', '\\']) && !(variable.spans_slashes && self.is_rooted(&captures, index)) {
                    return Err(format!("{} must not be an absolute path", variable.name));
                }
                values.insert(variable.name.clone(), value.into());
            }
            let query = captures.get(self.path.len() + 1).map_or("", |found| found.as_str());
            for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
                if self.query.iter().any(|known| known == name) {
                    values.insert(name.into(), decode(name, value)?.into());
                }
            }
            Ok(values)
        };
        Some(read())
    }

    /// Whether the template leaves the first slash to the variable, as `file://{+path}` does.
    fn is_rooted(&self, captures: &regex::Captures<'_>, index: usize) -> bool {
        let start = captures.get(index + 1).map_or(0, |found| found.start());
        let before = &captures[0][..start];
        before == "file://" || !before.ends_with('/')
    }
}

fn decode(name: &str, encoded: &str) -> Result<String, String> {
    let value = percent_decode_str(encoded).decode_utf8().map_err(|_| format!("{name} is not UTF-8"))?;
    // Code further on may decode the value again, so every layer of encoding is checked.
    let mut layer = value.to_string();
    for _ in 0..8 {
        if layer.contains('\0') || layer.split(['/', '\\']).any(|segment| segment == "..") {
            break;
        }
        let next = percent_decode_str(&layer).decode_utf8_lossy().into_owned();
        if next == layer {
            return Ok(value.into_owned());
        }
        layer = next;
    }
    Err(format!("{name} must not hold a \"..\" segment or a NUL, got {}", quoted(encoded)))
}
