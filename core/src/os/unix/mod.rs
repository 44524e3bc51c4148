//! Linux, and in all but the sandbox any other Unix.

#[cfg(any(feature = "client", feature = "shell"))]
mod command;
#[cfg(any(feature = "client", feature = "shell"))]
mod group;
#[cfg(any(feature = "client", feature = "shell"))]
mod launcher;
#[cfg(feature = "shell")]
#[cfg_attr(not(target_os = "linux"), path = "no_sandbox.rs")]
mod sandbox;
#[cfg(any(feature = "client", feature = "shell"))]
mod spawn;
pub(crate) mod sys;

#[cfg(any(feature = "client", feature = "shell"))]
pub(crate) use self::command::{Command, Stdio};
#[cfg(feature = "shell")]
pub(crate) use self::command::{find_program, is_program, system_program};
#[cfg(feature = "client")]
pub(crate) use self::group::Group;
#[cfg(feature = "shell")]
pub(crate) use self::launcher::output_of;
#[cfg(any(feature = "client", feature = "shell"))]
pub(crate) use self::launcher::{Child, Launcher};
#[cfg(feature = "shell")]
pub(crate) use self::sandbox::Sandbox;
