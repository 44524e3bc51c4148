//! Which URIs name the same resource: the equivalence of RFC 3986, section 6.2.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use percent_encoding::{percent_decode, percent_encode_byte};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The one spelling that all equivalent URIs share.
fn normalize(uri: &str) -> String {
    let uri = normalize_escapes(uri);
    let (origin, path, rest) = split(&uri);
    let origin = normalize_origin(origin);
    let path = if path.is_empty() && default_port(&origin).is_some() { "/" } else { path };
    origin + &remove_dot_segments(path, true) + rest
}

/// Escapes what a URI cannot hold, such as a space or `é`, and unescapes what needs no escape.
pub(crate) fn normalize_escapes(text: &str) -> String {
    let (mut normal, mut rest) = (String::with_capacity(text.len()), text.as_bytes());
    while let Some(&first) = rest.first() {
        let length = match rest {
            [b'%', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => 3,
            _ => 1,
        };
        let byte = percent_decode(&rest[..length]).next().unwrap_or(first);
        // A delimiter means something else once it is escaped, so it stays as it came.
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || b":/?#[]@!$&'()*+,;=".contains(&first) {
            normal.push(byte.into());
        } else {
            normal += percent_encode_byte(byte);
        }
        rest = &rest[length..];
    }
    normal
}

/// The scheme and authority, the path, and the query and fragment.
pub(crate) fn split(uri: &str) -> (&str, &str, &str) {
    let (front, rest) = uri.split_at(uri.find(['?', '#']).unwrap_or(uri.len()));
    let path_start = match front.split_once(':').filter(|(scheme, _)| !scheme.contains('/')) {
        Some((scheme, after)) => match after.strip_prefix("//") {
            Some(after) => scheme.len() + "://".len() + after.find('/').unwrap_or(after.len()),
            None => scheme.len() + ":".len(),
        },
        None => 0,
    };
    (&front[..path_start], &front[path_start..], rest)
}

/// Puts the scheme and the host in lower case, and drops a port that says nothing.
pub(crate) fn normalize_origin(origin: &str) -> String {
    let mut normal = origin.to_owned();
    let scheme_end = origin.find(':').unwrap_or(0);
    normal[..scheme_end].make_ascii_lowercase();
    normal[origin.rfind('@').unwrap_or(scheme_end)..].make_ascii_lowercase();
    match default_port(&normal).and_then(|port| normal.strip_suffix(port).or(normal.strip_suffix(':'))) {
        Some(without_port) => normalize_escapes(without_port),
        None => normalize_escapes(&normal),
    }
}

fn default_port(origin: &str) -> Option<&'static str> {
    match origin.split_once("://")?.0 {
        "http" => Some(":80"),
        "https" => Some(":443"),
        _ => None,
    }
}

/// Removes each `.` from an absolute path, and each `..` with its parent if `resolve_parents` is set.
pub(crate) fn remove_dot_segments(path: &str, resolve_parents: bool) -> String {
    let Some(segments) = path.strip_prefix('/').map(|path| path.split('/')) else { return path.into() };
    let (mut kept, mut ends_in_dots) = (String::with_capacity(path.len()), false);
    for segment in segments {
        ends_in_dots = segment == "." || (segment == ".." && resolve_parents);
        if !ends_in_dots {
            kept.extend(["/", segment]);
        } else if segment == ".." {
            kept.truncate(kept.rfind('/').unwrap_or(0));
        }
    }
    kept + if ends_in_dots { "/" } else { "" }
}

/// URIs as they were spelt, which any equivalent spelling finds. Serialised as a list of them.
#[derive(Debug, Clone, Default)]
pub(crate) struct UriSet(BTreeSet<(u64, String)>);

/// A URI that has been normalised once, to be looked up in any number of sets.
pub(crate) struct UriKey<'a> {
    spelling: &'a str,
    normal: String,
    hash: u64,
}

impl<'a> UriKey<'a> {
    pub(crate) fn new(spelling: &'a str) -> Self {
        let normal = normalize(spelling);
        Self { spelling, hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(&normal), normal }
    }
}

impl UriSet {
    /// False if it already has that spelling.
    pub(crate) fn insert(&mut self, uri: String) -> bool {
        self.0.insert((UriKey::new(&uri).hash, uri))
    }

    /// Whether it has that very spelling.
    pub(crate) fn contains(&self, uri: &str) -> bool {
        self.0.contains(&(UriKey::new(uri).hash, uri.into()))
    }

    pub(crate) fn equivalents<'a>(&'a self, uri: &UriKey<'_>) -> impl Iterator<Item = &'a String> {
        let alike = self.0.range((uri.hash, String::new())..).take_while(|(hash, _)| *hash == uri.hash);
        alike.map(|(_, known)| known).filter(|known| *known == uri.spelling || normalize(known) == uri.normal)
    }

    /// Removes every spelling of `uri`.
    pub(crate) fn remove(&mut self, uri: &str) -> bool {
        let spellings: Vec<_> = self.equivalents(&UriKey::new(uri)).cloned().collect();
        spellings.iter().for_each(|spelling| self.remove_spelling(spelling));
        !spellings.is_empty()
    }

    pub(crate) fn remove_spelling(&mut self, uri: &str) {
        self.0.remove(&(UriKey::new(uri).hash, uri.into()));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(_, uri)| uri)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl FromIterator<String> for UriSet {
    fn from_iter<I: IntoIterator<Item = String>>(uris: I) -> Self {
        Self(uris.into_iter().map(|uri| (UriKey::new(&uri).hash, uri)).collect())
    }
}

impl Serialize for UriSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for UriSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_iter)
    }
}
