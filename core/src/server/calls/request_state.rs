//! Rounds with a client that has no session. The questions go out as `input_required` with a sealed `requestState`,
//! and a new request brings both the answers and that state.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::round::{self, Questions, RealChoices};
use crate::handler::{Request, Round};
use crate::protocol::{InputRequired, Object, RpcError};
use crate::schema;
use crate::server::codec::inbound::Inbound;
use crate::server::codec::outbound::Completed;
use crate::server::codec::params::read;
use crate::server::seal::{Binding, StateId, Unopened};
use crate::server::shared::Shared;
use crate::util::json::Json;
use crate::util::text::quoted;

/// What `requestState` holds.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sealed {
    Handler(Json),
    /// As `Handler`, for forms whose choices were shown as text.
    Forms {
        state: Option<Json>,
        choices: RealChoices,
    },
    Paused {
        holder: String,
        ticket: String,
    },
}

/// How a request relates to earlier ones.
pub(crate) enum Resumption {
    Enter(Option<Round>),
    /// The handler left state that only one request may complete its call with.
    Reenter(Round, StateId),
    Paused {
        holder: String,
        ticket: String,
        responses: Object,
    },
}

pub(crate) fn read_resumption(
    shared: &Shared,
    request: &Request,
    inbound: &Inbound<'_>,
) -> Result<Resumption, RpcError> {
    let [responses, state] = inbound.input();
    if !round::can_ask(request.kind) || responses.or(state).is_none() {
        return Ok(Resumption::Enter(None));
    }
    let mut responses: Object = read("inputResponses", responses.unwrap_or("{}"))?;
    if let Some((name, _)) = responses.iter().find(|(_, answer)| !answer.is_object()) {
        return Err(RpcError::invalid_params(format!("The input response {} must be an object", quoted(name))));
    }
    responses.values_mut().for_each(schema::withhold_unaccepted);
    let Some(state) = state else { return Ok(Resumption::Enter(Some(Round::unproven(responses)))) };
    let token: String = read("requestState", state)?;
    let opened = shared.ready_sealer()?.open(&token, binding(shared, request), SystemTime::now());
    let (opened, id) = opened.map_err(unusable_state)?;
    Ok(match read("requestState", &String::from_utf8_lossy(&opened))? {
        Sealed::Handler(state) => Resumption::Reenter(Round::new(responses, Some(state)), id),
        Sealed::Forms { state, choices } => {
            for (name, answer) in &mut responses {
                choices.get(name).inspect(|choices| choices.restore(answer));
            }
            Resumption::Enter(Some(Round::new(responses, state)))
        }
        Sealed::Paused { holder, ticket } => Resumption::Paused { holder, ticket, responses },
    })
}

/// The result with which a handler that has returned asks for input.
pub(super) fn input_required(
    shared: &Shared,
    request: &Request,
    input: InputRequired,
    choices: RealChoices,
) -> Result<Completed, RpcError> {
    let InputRequired { requests, state } = input;
    let state = if choices.is_empty() { state.map(Sealed::Handler) } else { Some(Sealed::Forms { state, choices }) };
    interim_result(shared, request, &requests, state)
}

/// The result with which a call that has paused in replica `holder` asks.
pub(super) fn paused(
    shared: &Shared,
    request: &Request,
    questions: &Questions,
    holder: &str,
    ticket: &str,
) -> Result<Completed, RpcError> {
    interim_result(shared, request, questions, Some(Sealed::Paused { holder: holder.into(), ticket: ticket.into() }))
}

fn interim_result(
    shared: &Shared,
    request: &Request,
    questions: &Questions,
    state: Option<Sealed>,
) -> Result<Completed, RpcError> {
    let mut result = Completed::default();
    result.stamp.result_type = Some("input_required".into());
    if !questions.is_empty() {
        result = result.with("inputRequests", &json!(questions));
    }
    let Some(state) = state else { return Ok(result) };
    let expires = SystemTime::now() + shared.config.limits.input_timeout;
    let state = serde_json::to_vec(&state).expect("state is valid JSON");
    let sealed = shared.ready_sealer()?.seal(&state, binding(shared, request), expires);
    Ok(result.with("requestState", &sealed.map_err(unusable_state)?.into()))
}

fn binding(shared: &Shared, request: &Request) -> Binding {
    let (server, principal) = (&shared.config.name, request.caller.subject());
    Binding::new(server, principal, request.kind.as_str(), &request.target, request.arguments())
}

fn unusable_state(why: Unopened) -> RpcError {
    let code = if why == Unopened::NoKey { RpcError::INTERNAL_ERROR } else { RpcError::INVALID_PARAMS };
    RpcError::new(code, why.to_string())
}
