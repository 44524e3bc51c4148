//! The answers to an orchestrator's probes. Anyone can ask, so they say only yes or no.

use http::{Method, Response, StatusCode};

use super::routes::Target;
use super::{ReplyBody, response};
use crate::server::calls::Calls;

/// The response, if the request is a probe.
pub(super) fn answer(method: &Method, target: Target, calls: &Calls) -> Option<Response<ReplyBody>> {
    let is_up = match target {
        Target::Liveness => !calls.shutdown.has_begun(),
        Target::Readiness => !calls.shutdown.has_begun() && !calls.in_flight.is_full(),
        _ => return None,
    };
    (method == Method::GET || method == Method::HEAD).then(|| {
        response::uncached(if is_up {
            response::json(StatusCode::OK, br#"{"status":"ok"}"#.into())
        } else {
            response::json(StatusCode::SERVICE_UNAVAILABLE, br#"{"status":"unavailable"}"#.into())
        })
    })
}
