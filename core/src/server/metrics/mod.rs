//! What an operator can see: how calls end, how much of each limit is in use, and who is turned away.

mod calls;
mod limits;
mod prometheus;

pub(crate) use self::calls::{CallCounters, Ending, record};
pub(crate) use self::limits::LimitUsage;
pub(crate) use self::prometheus::render;
