//! The `run` tool and the command line.

use std::ffi::OsString;
use std::path::PathBuf;

use ferrule_core::cli::{self, Action, Host};
use ferrule_core::shell::Shell;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{from_python, library_error, to_python};
use crate::mailbox::Mailbox;
use crate::server::Server;

#[pyfunction]
#[pyo3(signature = (server, options, validator, relay))]
pub(crate) fn add_shell(
    server: &Server,
    options: &Bound<'_, PyAny>,
    validator: Option<(PyRef<'_, Mailbox>, u64)>,
    relay: (PyRef<'_, Mailbox>, u64),
) -> PyResult<()> {
    // Made first: dropping it is what releases the callable if the options are wrong.
    let validator = validator.map(|(mailbox, token)| mailbox.0.handler(token));
    let relay = relay.0.0.handler(relay.1);
    let shell = validator.into_iter().fold(Shell::new(from_python(options)?), Shell::validator);
    shell.behind(relay).add_to(&server.0).map_err(library_error)
}

/// Runs a command line. Gives its exit status, or `(file, name, HTTP options)` for Python to serve.
#[pyfunction]
pub(crate) fn run_cli(py: Python<'_>, arguments: Vec<OsString>, python: PathBuf) -> PyResult<Py<PyAny>> {
    match py.detach(|| cli::main(arguments, &Host { python: Some(python) })) {
        Action::Exit(status) => status.into_py_any(py),
        Action::Serve(request) => {
            let http = request.http.map(|http| {
                json!({
                    "host": http.host,
                    "port": http.port,
                    "path": http.path,
                    "origin_allow": http.origin_allow,
                    "host_allow": http.host_allow,
                    "allow_unauthenticated": http.allow_unauthenticated,
                })
            });
            (request.file, request.name, to_python(py, &http.into())?).into_py_any(py)
        }
    }
}
