//! Each folder of the core is a layer, and uses only itself and the layers that `lib.rs` declares before it.

use std::fs;
use std::path::{Path, PathBuf};

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../core/src")
}

fn layers() -> Vec<String> {
    let lib = fs::read_to_string(source().join("lib.rs")).unwrap();
    let module = |line: &str| Some(line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')?.to_owned());
    lib.lines().filter_map(module).collect()
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// Each Rust file below a folder, with its lines that are not comments.
fn code_in(folder: &Path) -> Vec<(PathBuf, String)> {
    let read = |path: PathBuf| {
        if path.is_dir() {
            return code_in(&path);
        }
        let text = fs::read_to_string(&path).unwrap();
        let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        if path.extension().is_some_and(|end| end == "rs") { vec![(path, code.join("\n"))] } else { Vec::new() }
    };
    entries_of(folder).flat_map(read).collect()
}

#[test]
fn each_folder_is_a_layer_and_no_file_is_outside_one() {
    let mut expected = [layers(), vec!["bin".into(), "lib.rs".into()]].concat();
    let mut found: Vec<_> = entries_of(&source()).map(|path| path.file_name().unwrap().display().to_string()).collect();
    expected.sort();
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn no_layer_uses_a_later_one() {
    let layers = layers();
    let position = |name: &str| layers.iter().position(|layer| layer == name);
    // The names that the crate's root exports are for those who build on a whole server.
    let root = position("transport").unwrap();
    let mut faults = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        for (file, code) in code_in(&source().join(layer)) {
            for path in code.split("crate::").skip(1) {
                let names = path.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty());
                let list = path.strip_prefix('{').and_then(|list| list.split_once('}'));
                for used in names.take(list.map_or(1, |(list, _)| list.split(',').count())) {
                    if position(used).unwrap_or(root) > index {
                        faults.push(format!("{} uses crate::{used}", file.display()));
                    }
                }
            }
        }
    }
    assert_eq!(faults, Vec::<String>::new());
}

#[test]
fn only_the_edges_of_the_server_know_the_revision() {
    let edges = ["codec", "session.rs"].map(|name| source().join("server").join(name));
    let inside = ["handler", "host", "server"].into_iter().flat_map(|layer| code_in(&source().join(layer)));
    let knows = |(file, code): &(PathBuf, String)| {
        !edges.iter().any(|edge| file.starts_with(edge)) && (code.contains("Revision") || code.contains("is_legacy"))
    };
    assert_eq!(inside.filter(knows).map(|(file, _)| file).collect::<Vec<_>>(), Vec::<PathBuf>::new());
}
