//! The private extension module behind the `ferrule` Python package. It converts; the package schedules.

mod call;
mod client;
mod convert;
mod endpoint;
mod mailbox;
mod openapi;
mod parse;
mod pending;
mod proxy;
mod server;
mod shell;

use pyo3::prelude::*;

/// A call is allocated on one thread and freed on another, which took glibc a quarter of a small call's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// Every class is frozen, and no lock of its own is held while Python code can run.
#[pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use super::call::{Call, scalar_arguments};
    #[pymodule_export]
    use super::client::{Client, Operation, Question, request_span};
    #[pymodule_export]
    use super::convert::{base64_text, form_schema, plain_json};
    #[pymodule_export]
    use super::endpoint::{Endpoint, Exchange, RouteTable, is_loopback};
    #[pymodule_export]
    use super::mailbox::{Mailbox, gather_replies};
    #[pymodule_export]
    use super::openapi::{ApiOperation, include_application, include_openapi, max_message_bytes, take_response};
    #[pymodule_export]
    use super::parse::parse_json;
    #[pymodule_export]
    use super::pending::Pending;
    #[pymodule_export]
    use super::proxy::add_proxy;
    #[pymodule_export]
    use super::server::{Connection, Server, Serving, protect_stdio};
    #[pymodule_export]
    use super::shell::{add_shell, run_cli};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
