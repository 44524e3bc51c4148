//! A template on the first line, and a URI on each further one: no variable can lead out of a folder.
#![no_main]

use ferrule_core::UriTemplate;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let Ok(template) = UriTemplate::parse(lines.next().unwrap_or_default()) else { return };
    for (name, value) in lines.filter_map(|uri| template.matches(uri)?.ok()).flatten() {
        assert!(template.variables().any(|variable| variable == name));
        let value = value.as_str().unwrap();
        let decoded_again = value.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/");
        assert!(!value.contains('\0') && decoded_again.split(['/', '\\']).all(|segment| segment != ".."));
    }
});
