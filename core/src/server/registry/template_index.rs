//! Narrows many URI templates down to the few that a URI may match.

use std::collections::{BTreeSet, HashMap};

use aho_corasick::AhoCorasick;
use indexmap::IndexMap;

use crate::protocol::UriTemplate;

/// Files each template under the rarest of its literal parts, all of which one pass over a URI then looks for.
pub(super) struct TemplateIndex {
    parts: AhoCorasick,
    /// For each part, the numbers of its templates.
    templates: Vec<Vec<usize>>,
}

impl TemplateIndex {
    pub(super) fn new<'a>(templates: impl Iterator<Item = (usize, &'a UriTemplate)> + Clone) -> Self {
        let mut uses = HashMap::<&str, usize>::new();
        templates.clone().flat_map(|(_, it)| it.literal_parts()).for_each(|part| *uses.entry(part).or_default() += 1);
        let mut filed = IndexMap::<&str, Vec<usize>>::new();
        for (number, template) in templates {
            // The empty text is found in every URI.
            let rarest = template.literal_parts().min_by_key(|part| (uses[part], usize::MAX - part.len()));
            filed.entry(rarest.unwrap_or_default()).or_default().push(number);
        }
        let parts = AhoCorasick::builder().ascii_case_insensitive(true).build(filed.keys());
        Self { parts: parts.expect("each part is small enough for a regex"), templates: filed.into_values().collect() }
    }

    /// In order, the numbers of the templates that may match a URI whose escapes are normal.
    pub(super) fn candidates(&self, uri: &str) -> BTreeSet<usize> {
        let mut parts = BTreeSet::new();
        for spelling in UriTemplate::spellings(uri) {
            self.parts.find_overlapping_iter(&spelling).for_each(|found| _ = parts.insert(found.pattern().as_usize()));
        }
        parts.into_iter().flat_map(|part| &self.templates[part]).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::uri::normalize_escapes;

    fn index(templates: &[UriTemplate]) -> TemplateIndex {
        TemplateIndex::new(templates.iter().enumerate())
    }

    #[test]
    fn a_uri_meets_only_the_template_that_it_resembles() {
        for shape in ["desk://queue#/{id}", "desk://{team}/queue#/{id}", "desk://{team}/{id}.v#.json"] {
            let parse = |number: usize| UriTemplate::parse(&shape.replace('#', &number.to_string())).unwrap();
            let templates: Vec<_> = (0..50).map(parse).collect();
            let uri = shape.replace('#', "41").replace("{team}", "blue").replace("{id}", "7");
            assert_eq!(index(&templates).candidates(&uri), [41].into(), "{shape}");
        }
    }

    #[test]
    fn no_template_that_matches_is_left_out() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |starts: &[&str], pieces: &[&str]| {
            let start = random.choice(starts).unwrap().to_string();
            (0..random.usize(..4)).fold(start, |text, _| text + random.choice(pieces).unwrap())
        };
        let origins = ["http://a", "HTTP://A:80", "http://a:80", "x://a", "x:", "", "{s}://A", "http://{h}:80"];
        let literals = ["/b", "/B", "/", "/.", ".c", "/é", "/%62"];
        let pieces = [&literals[..], &["/{p}", "{/q}", "{.r}", "{+t}", "{?u}"]].concat();
        let templates: Vec<_> = (0..120).filter_map(|_| UriTemplate::parse(&text(&origins, &pieces)).ok()).collect();
        let (index, mut matches) = (index(&templates), 0);
        for _ in 0..300 {
            let uri = normalize_escapes(&text(&origins[..6], &literals));
            let candidates = index.candidates(&uri);
            for (number, template) in templates.iter().enumerate().filter(|(_, it)| it.matches(&uri).is_some()) {
                assert!(candidates.contains(&number), "{uri} matches {template:?}");
                matches += 1;
            }
        }
        assert!(matches > 30);
    }
}
