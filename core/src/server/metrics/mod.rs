//! What an operator can see: how much of each limit is in use, and who is turned away.

mod limits;

pub(crate) use self::limits::LimitUsage;
