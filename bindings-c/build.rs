//! Gives the shared library its soname, which follows the ABI version.

include!("src/abi.rs");

fn main() {
    println!("cargo::rerun-if-changed=src/abi.rs");
    if std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor != "apple") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libferrule.so.{FERRULE_ABI_VERSION}");
    }
}
