//! Each layer of the core uses only itself and the layers above it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../core/src")
}

/// `lib.rs` declares the modules in groups, one for each layer.
fn layers() -> HashMap<String, usize> {
    let lib = fs::read_to_string(source().join("lib.rs")).unwrap();
    let module = |line: &str| Some(line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')?.to_owned());
    let groups = lib.split("\n\n").enumerate();
    groups.flat_map(|(layer, group)| group.lines().filter_map(module).map(move |name| (name, layer))).collect()
}

fn files_of(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_of(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")].into_iter().filter(|file| file.exists()).collect(),
    }
}

#[test]
fn no_module_uses_a_layer_below_its_own() {
    let layers = layers();
    assert!(layers["jsonrpc"] < layers["dispatch"] && layers["dispatch"] < layers["server"]);
    let mut faults = Vec::new();
    for (module, layer) in &layers {
        let files = files_of(&source().join(module));
        assert!(!files.is_empty(), "no source for {module}");
        for file in files {
            let text = fs::read_to_string(&file).unwrap();
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                let Some((_, path)) = line.split_once("crate::") else { continue };
                let is_list = path.starts_with('{');
                let names = path.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty());
                for used in names.take(if is_list { usize::MAX } else { 1 }) {
                    // A name that is re-exported at the root counts as the server's own layer.
                    if layers.get(used).unwrap_or(&layers["server"]) > layer {
                        faults.push(format!("{} uses {used}", file.display()));
                    }
                }
            }
        }
    }
    assert_eq!(faults, Vec::<String>::new());
}
