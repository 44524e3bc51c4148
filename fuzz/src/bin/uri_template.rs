//! A template on the first line, and a URI on each further one: no variable can lead out of a folder, and escaping a
//! letter or a space changes nothing.
#![no_main]

use ferrule_core::UriTemplate;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let Ok(template) = UriTemplate::parse(lines.next().unwrap_or_default()) else { return };
    for uri in lines {
        let matched = template.matches(uri);
        assert_eq!(matched, template.matches(&uri.replace('s', "%73").replace(' ', "%20").replace('é', "%c3%A9")));
        for (name, value) in matched.into_iter().flatten().flatten() {
            assert!(template.variables().any(|variable| variable == name));
            for item in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
                let item = item.as_str().unwrap();
                let decoded_again = item.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/");
                assert!(!item.contains('\0') && decoded_again.split(['/', '\\']).all(|segment| segment != ".."));
            }
        }
    }
});
