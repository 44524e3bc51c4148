//! A `SKILL.md`: what is served in its place has the same front matter, and needs no more mending.
#![no_main]

use ferrule_core::SkillFile;

libfuzzer_sys::fuzz_target!(|saved: &str| {
    if let Ok(read) = SkillFile::parse(saved) {
        assert_eq!(SkillFile::parse(&read.text), Ok(read));
    }
});
