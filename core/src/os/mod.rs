//! All platform code: threads, descriptors, starting programs and confining them.

pub(crate) mod io_thread;
#[cfg(feature = "shell")]
mod policy;
#[cfg(feature = "sqlite")]
pub(crate) mod state;
mod unix;

#[cfg(feature = "shell")]
pub(crate) use self::policy::{Guard, Policy};
#[cfg(feature = "client")]
pub(crate) use self::unix::Group;
pub(crate) use self::unix::sys;
#[cfg(any(feature = "client", feature = "shell"))]
pub(crate) use self::unix::{Child, Command, Launcher, Stdio};
#[cfg(feature = "shell")]
pub(crate) use self::unix::{Sandbox, find_program, is_program, output_of, system_program};
