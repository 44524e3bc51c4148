//! Reads the members of a request's `params`, with errors that name them.

use serde::Deserialize;

use crate::protocol::RpcError;
use crate::util::json::{self, Members};

pub(crate) fn required_string(params: &Members<'_>, name: &str) -> Result<String, RpcError> {
    let missing = || RpcError::invalid_params(format!("params needs {name:?}, a string"));
    params.string(name).map(String::from).ok_or_else(missing)
}

pub(crate) fn read<'a, T: Deserialize<'a>>(name: &str, raw: &'a str) -> Result<T, RpcError> {
    json::from_str(raw).map_err(|error| RpcError::invalid_params(format!("Invalid {name}: {:.200}", error.to_string())))
}
