//! The environment that commands get: enough to find and run programs, and none of the server's secrets.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};

const INHERITED: [&str; 8] = ["HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "TMPDIR", "TZ", "USER"];

/// They say where a toolchain is, or which one to use.
const TOOLCHAINS: [&str; 11] = [
    "CARGO_HOME",
    "CONDA_PREFIX",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];

/// Nobody is at a terminal, and what Python printed before a timeout should not die in its buffer.
const FIXED: [(&str, &str); 5] =
    [("GIT_TERMINAL_PROMPT", "0"), ("NO_COLOR", "1"), ("PAGER", "cat"), ("PYTHONUNBUFFERED", "1"), ("TERM", "dumb")];

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub(super) struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// Reads the server's environment as it is now. `passed` names further variables to hand on.
    pub(super) fn capture(passed: &[String]) -> Result<Self, String> {
        if let Some(name) = passed.iter().find(|name| !super::syntax::is_name(name)) {
            let name = name.split('=').next().unwrap_or_default();
            return Err(format!("cannot pass {name:?} to commands: give a variable's name alone"));
        }
        let mut variables: BTreeMap<_, _> = FIXED.map(|(name, value)| (name.into(), value.into())).into();
        let names = INHERITED.into_iter().chain(TOOLCHAINS).chain(passed.iter().map(String::as_str));
        variables.extend(names.filter_map(|name| Some((name.into(), env::var_os(name)?))));
        variables.insert("PATH".into(), search_path());
        Ok(Self(variables))
    }

    pub(super) fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.0.get(name.as_ref()).map(OsString::as_os_str)
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn search_path(&self) -> &OsStr {
        self.get("PATH").unwrap_or_default()
    }

    pub(super) fn variables(&self) -> BTreeMap<OsString, OsString> {
        self.0.clone()
    }
}

/// With `.` or an empty entry in PATH, `cd` would decide which program an allowed name means.
fn search_path() -> OsString {
    let path = env::var_os("PATH").unwrap_or_default();
    let absolute = env::join_paths(env::split_paths(&path).filter(|entry| entry.is_absolute()));
    absolute.ok().filter(|path| !path.is_empty()).unwrap_or_else(|| DEFAULT_PATH.into())
}
