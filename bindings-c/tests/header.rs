//! The committed header is what cbindgen makes of the sources. `make header` rewrites it.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let mut generated = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    builder.generate().unwrap().write(&mut generated);
    // `Text` and `Bytes` are renamed to pointer types, after which cbindgen puts a space.
    let generated = String::from_utf8(generated).unwrap().replace("char * ", "char *").replace("void * ", "void *");

    let header = root.join("../include/ferrule.h");
    if env::var_os("FERRULE_WRITE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(fs::read_to_string(header).unwrap() == generated, "include/ferrule.h is stale: run `make header`");
}
