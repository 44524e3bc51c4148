//! The `run` tool.

use std::ffi::c_void;

use ferrule_core::shell::Shell;

use crate::callback::{CallFn, Callback, ReleaseFn};
use crate::pointers::Text;
use crate::registry::register;
use crate::server::Server;
use crate::status::{Status, guard};

/// Offers the tool "run", which runs commands. `options` is a JSON object such as {"allowed_commands": ["ls"],
/// "working_directory": "/srv", "timeout": 30}. `validator` may be NULL. It judges each command that the list has
/// accepted, given the arguments "command" and "working_directory", and approves with ferrule_reply_json and
/// "true". Any other answer refuses, and text is shown to the model as the reason.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_add_shell(
    server: Option<&Server>,
    options: Text,
    validator: CallFn,
    userdata: *mut c_void,
    release: ReleaseFn,
) -> Status {
    let shell = || options.parse("options").map(Shell::new);
    match Callback::new(validator, userdata, release) {
        Err(_) => guard(|| Ok(shell()?.add_to(&Server::usable(server)?.core)?)),
        validator => register(server, validator, |core, handler| Ok(shell()?.validator(handler).add_to(core)?)),
    }
}
