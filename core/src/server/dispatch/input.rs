//! Input rounds: the one way in which a call asks its client, on either era.
//!
//! A round has questions and something to resume. On 2026-07-28 the questions go out as `input_required`
//! and the answers come with a new request. An older client is sent each question as a request.

use std::sync::Arc;
use std::time::SystemTime;

use indexmap::IndexMap;
use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::exchange::Exchange;
use super::run::{ActiveCall, State};
use super::{Dispatcher, RequestKey, route, stopping};
use crate::config::Limits;
use crate::handler::{AnswerSender, CallSink, Failure, Kind, Outcome, Request, Round};
use crate::protocol::jsonrpc::RequestId;
use crate::protocol::{InputRequest, InputRequired, Object, Revision, RpcError};
use crate::schema;
use crate::server::codec::inbound::Inbound;
use crate::server::codec::outbound::{self, Completed};
use crate::server::seal::{Binding, Unopened};
use crate::server::session::{Session, SessionChange};
use crate::util::json::{self, Json};
use crate::util::random;
use crate::util::text::quoted;

/// How often a handler is entered again for an older client, who cannot stop a handler that keeps asking.
pub(super) const MOST_ROUNDS: u8 = 10;
/// The name of a paused call's one question.
const QUESTION: &str = "answer";
const CANNOT_ASK: &str = "only tools, resources and prompts can ask the client";

type Questions = IndexMap<String, InputRequest>;

/// What `requestState` holds.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sealed {
    Handler(Json),
    Paused { holder: String, ticket: String },
}

/// How a request relates to earlier ones.
pub(super) enum Resumption {
    Enter(Option<Round>),
    Paused { holder: String, ticket: String, responses: Object },
}

/// A round that is open.
pub(super) struct Waiting {
    /// Random and new for each round, so an answer is used once.
    ticket: String,
    questions: Questions,
    answers: Object,
    then: Then,
}

enum Then {
    /// The handler is still running, and waits.
    Continue(AnswerSender),
    /// The handler has returned, and left this state.
    Reenter(Option<Json>),
}

impl Waiting {
    fn request_id(&self, index: usize) -> String {
        format!("{}-{index}", self.ticket)
    }
}

impl Dispatcher {
    fn binding(&self, request: &Request) -> Binding {
        let (server, principal) = (&self.config().name, request.caller.subject());
        Binding::new(server, principal, request.kind.as_str(), &request.target, &request.arguments)
    }

    pub(super) fn read_resumption(&self, request: &Request, inbound: &Inbound<'_>) -> Result<Resumption, RpcError> {
        let (responses, state) = (inbound.params.given("inputResponses"), inbound.params.given("requestState"));
        if inbound.revision.is_legacy() || !can_ask(request.kind) || responses.or(state).is_none() {
            return Ok(Resumption::Enter(None));
        }
        let mut responses: Object = route::read("inputResponses", responses.unwrap_or("{}"))?;
        if let Some((name, _)) = responses.iter().find(|(_, answer)| !answer.is_object()) {
            return Err(RpcError::invalid_params(format!("The input response {} must be an object", quoted(name))));
        }
        responses.values_mut().for_each(schema::withhold_unaccepted);
        let Some(state) = state else { return Ok(Resumption::Enter(Some(Round::unproven(responses)))) };
        let token: String = route::read("requestState", state)?;
        let opened = self.shared.sealer.open(&token, self.binding(request), SystemTime::now());
        Ok(match route::read("requestState", &String::from_utf8_lossy(&opened.map_err(unusable_state)?))? {
            Sealed::Handler(state) => Resumption::Enter(Some(Round::new(responses, Some(state)))),
            Sealed::Paused { holder, ticket } => Resumption::Paused { holder, ticket, responses },
        })
    }

    /// The result with which a handler that has returned asks for input on 2026-07-28.
    pub(super) fn input_required(&self, request: &Request, input: InputRequired) -> Result<Completed, RpcError> {
        self.interim_result(request, &input.requests, input.state.map(Sealed::Handler))
    }

    /// The result with which a call that has paused asks on 2026-07-28.
    fn pause_result(&self, request: &Request, waiting: &Waiting) -> Result<Completed, RpcError> {
        let state = Sealed::Paused { holder: self.replica.id.clone(), ticket: waiting.ticket.clone() };
        self.interim_result(request, &waiting.questions, Some(state))
    }

    fn interim_result(
        &self,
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
        let expires = SystemTime::now() + self.config().limits.input_timeout;
        let state = serde_json::to_vec(&state).expect("state is valid JSON");
        let sealed = self.shared.sealer.seal(&state, self.binding(request), expires);
        Ok(result.with("requestState", &sealed.map_err(unusable_state)?.into()))
    }

    /// Brings a 2026 client's answer to the call that paused for it. A relayed answer comes without its request.
    pub(super) fn resume(
        &self,
        ticket: &str,
        mut responses: Object,
        request: Option<Arc<Request>>,
        exchange: Exchange,
    ) -> Option<RequestKey> {
        let run = self.paused.lock().get(ticket).cloned();
        let open = run.as_ref().map(|run| (run, run.state.lock()));
        let open = open.filter(|(_, state)| state.waiting.as_ref().is_some_and(|waiting| waiting.ticket == ticket));
        let Some((run, mut state)) = open else {
            exchange.reply(&self.shared, Err(call_is_gone()));
            return None;
        };
        let Some(answer) = responses.shift_remove(QUESTION) else {
            exchange.reply(&self.shared, self.pause_result(&state.request, state.waiting.as_ref()?));
            return None;
        };
        let key = run.attach(&mut state, exchange)?;
        if let Some(request) = request {
            state.request = request;
        }
        run.accept(state, 0, Ok(answer));
        Some(key)
    }

    /// Brings an older client's response to the call that asked.
    pub(super) fn take_answer(&self, session: &Arc<Session>, id: &RequestId, result: Result<&str, RpcError>) {
        let Some(id) = json::as_string(id.as_json()) else { return };
        if !self.offer_answer(session, &id, result.clone()) {
            session.note(|| SessionChange::Answer { id: id.into(), result: result.map(String::from) });
        }
    }

    /// False if the question may be one that another replica asked.
    pub(crate) fn offer_answer(&self, session: &Session, id: &str, result: Result<&str, RpcError>) -> bool {
        let Some((ticket, Ok(index))) = id.rsplit_once('-').map(|(ticket, index)| (ticket, index.parse())) else {
            return true;
        };
        let Some(run) = self.paused.lock().get(ticket).cloned() else { return false };
        let state = run.state.lock();
        let asked = state.exchange.as_ref().and_then(|exchange| exchange.session.as_ref());
        if asked.is_some_and(|asked| asked.channel == session.channel)
            && state.waiting.as_ref().is_some_and(|waiting| waiting.ticket == ticket)
        {
            let refused =
                |error: RpcError| RpcError::internal(format!("The client did not answer: {}", quoted(&error.message)));
            run.accept(state, index, result.map_err(refused).and_then(|raw| route::read("answer", raw)));
        }
        true
    }
}

fn unusable_state(why: Unopened) -> RpcError {
    let code = if why == Unopened::NoKey { RpcError::INTERNAL_ERROR } else { RpcError::INVALID_PARAMS };
    RpcError::new(code, why.to_string())
}

pub(super) fn call_is_gone() -> RpcError {
    RpcError::invalid_params(
        "The call that asked this question is gone: it was answered already, it expired, or the server restarted. \
         Nothing was run again.",
    )
}

pub(super) fn unanswered(limits: &Limits) -> Outcome {
    let seconds = limits.input_timeout.as_secs_f64();
    Outcome::ToolError(format!("The client did not answer within {seconds} s (input_timeout)"))
}

pub(super) fn too_many_rounds() -> Outcome {
    Outcome::ToolError(format!("The call still needed input after {MOST_ROUNDS} rounds"))
}

fn can_ask(kind: Kind) -> bool {
    matches!(kind, Kind::Tool | Kind::Resource | Kind::Prompt)
}

/// Fails if these questions may not be put to this request's client.
pub(super) fn check_questions(request: &Request, revision: Revision, input: &InputRequired) -> Result<(), Outcome> {
    if !can_ask(request.kind) {
        return Err(Failure::new(CANNOT_ASK).into());
    }
    if input.requests.is_empty() && input.state.is_none() {
        return Err(Failure::new("a request for input needs a question or state").into());
    }
    input.requests.values().try_for_each(schema::check_question).map_err(Failure::new)?;
    Ok(outbound::check_capabilities(revision, &request.client_capabilities(), input.requests.values())?)
}

/// The same for the question of a handler that is still running, and is given the error.
pub(super) fn check_question(request: &Request, revision: Revision, question: &InputRequest) -> Result<(), RpcError> {
    if !can_ask(request.kind) {
        return Err(RpcError::internal(CANNOT_ASK));
    }
    schema::check_question(question).map_err(RpcError::internal)?;
    outbound::check_capabilities(revision, &request.client_capabilities(), std::iter::once(question))
}

impl ActiveCall {
    /// Opens a round for the first of the running handler's questions that can be asked.
    pub(super) fn ask_next(self: &Arc<Self>, state: &mut State) {
        let abandoned = |waiting: &Waiting| matches!(&waiting.then, Then::Continue(answer) if answer.is_closed());
        // With no request open there is nothing to ask on, so the round must stay until its answer brings one.
        if state.exchange.is_some() && state.waiting.as_deref().is_some_and(abandoned) {
            self.close_round(state);
            self.start_clock(state);
        }
        while state.waiting.is_none()
            && let Some((question, answer)) = state.queued.pop_front()
        {
            let Some(exchange) = state.exchange.as_ref().filter(|_| !answer.is_closed()) else { continue };
            let opened = match check_question(&state.request, exchange.revision, &question) {
                Ok(()) => self.open_round(state, [(QUESTION.into(), question)].into(), Then::Continue(answer)),
                Err(error) => Err((Then::Continue(answer), error)),
            };
            if let Err((Then::Continue(answer), error)) = opened {
                let _ = answer.send(Err(error));
            }
        }
    }

    /// Stands between a handler and its answer, to close the round and restart the clock when the handler gives up.
    pub(super) fn watch_for_withdrawal(self: &Arc<Self>, mut handler: AnswerSender) -> AnswerSender {
        let (this, (sender, mut answer)) = (self.clone(), tokio::sync::oneshot::channel());
        self.dispatcher.runtime.spawn(async move {
            tokio::select! {
                given = &mut answer => drop(given.map(|given| handler.send(given))),
                () = handler.closed() => {
                    drop(answer);
                    this.ask_next(&mut this.state.lock());
                }
            }
        });
        sender
    }

    /// Serves a handler's request for input to an older client.
    pub(super) fn ask_and_reenter(self: &Arc<Self>, mut state: MutexGuard<'_, State>, input: InputRequired) {
        self.drop_questions(&mut state);
        let Some(revision) = state.exchange.as_ref().map(|exchange| exchange.revision) else { return };
        state.rounds += 1;
        let refusal = if state.rounds > MOST_ROUNDS {
            too_many_rounds()
        } else if let Err(refusal) = check_questions(&state.request, revision, &input) {
            refusal
        } else if input.requests.is_empty() {
            return self.reenter(state, Round::new(Object::new(), input.state));
        } else if let Err((_, error)) = self.open_round(&mut state, input.requests, Then::Reenter(input.state)) {
            error.into()
        } else {
            return;
        };
        self.end(state, Some(refusal));
    }

    fn reenter(self: &Arc<Self>, state: MutexGuard<'_, State>, round: Round) {
        let request = state.request.clone();
        drop(state);
        self.enter(request, Some(round));
    }

    fn open_round(
        self: &Arc<Self>,
        state: &mut State,
        questions: Questions,
        then: Then,
    ) -> Result<(), (Then, RpcError)> {
        let dispatcher = &self.dispatcher;
        let limits = &dispatcher.config().limits;
        let waiting = Waiting { ticket: random::id(), questions, answers: Object::new(), then };
        let mut paused = dispatcher.paused.lock();
        if dispatcher.is_stopping() {
            return Err((waiting.then, stopping()));
        }
        if paused.len() >= limits.max_paused_calls {
            let text = format!("{} calls are waiting for answers already (max_paused_calls)", paused.len());
            return Err((waiting.then, RpcError::internal(text)));
        }
        paused.insert(waiting.ticket.clone(), self.clone());
        drop(paused);
        let asked = if let Some(exchange) = state.exchange.as_ref().filter(|exchange| exchange.revision.is_legacy()) {
            let send = |(index, question)| {
                exchange.send(outbound::question(exchange.revision, &waiting.request_id(index), question))
            };
            let sent = waiting.questions.values().enumerate().all(send);
            sent.then_some(()).ok_or_else(|| RpcError::internal("The client has no stream open on which to ask it"))
        } else {
            dispatcher.pause_result(&state.request, &waiting).map(|result| {
                if let Some(exchange) = self.detach(state) {
                    exchange.reply(&dispatcher.shared, Ok(result));
                }
            })
        };
        if let Err(error) = asked {
            dispatcher.paused.lock().remove(&waiting.ticket);
            return Err((waiting.then, error));
        }
        state.waiting = Some(Box::new(waiting));
        Self::pause_clock(state);
        self.abort_after(state, limits.input_timeout, unanswered(limits));
        Ok(())
    }

    /// Takes the answer to one question of the open round, and resumes if it was the last or is no answer.
    fn accept(self: &Arc<Self>, mut state: MutexGuard<'_, State>, index: usize, answer: Result<Value, RpcError>) {
        let Some(waiting) = state.waiting.as_mut() else { return };
        let Some((name, question)) = waiting.questions.get_index(index) else { return };
        let checked = answer.and_then(|mut answer| match schema::check_answer(question, &mut answer) {
            Ok(()) => Ok(answer),
            Err(why) => Err(RpcError::invalid_params(format!("The client's answer does not fit the question: {why}"))),
        });
        let unusable = checked.as_ref().err().cloned();
        waiting.answers.entry(name).or_insert(checked.unwrap_or_default());
        if unusable.is_none() && waiting.answers.len() < waiting.questions.len() {
            return;
        }
        let Some(Waiting { mut answers, then, .. }) = self.close_round(&mut state) else { return };
        self.start_clock(&mut state);
        match (then, unusable) {
            (Then::Reenter(_), Some(error)) => self.end(state, Some(error.into())),
            (Then::Reenter(stored), None) => self.reenter(state, Round::new(answers, stored)),
            (Then::Continue(handler), unusable) => {
                let _ = handler.send(unusable.map_or_else(|| Ok(answers[QUESTION].take()), Err));
                let Some(outcome) = state.parked.take() else { return self.ask_next(&mut state) };
                drop(state);
                self.clone().finish(*outcome);
            }
        }
    }

    fn close_round(&self, state: &mut State) -> Option<Waiting> {
        let waiting = state.waiting.take()?;
        self.dispatcher.paused.lock().remove(&waiting.ticket);
        if let Some(exchange) = state.exchange.as_ref().filter(|exchange| exchange.revision.is_legacy()) {
            let unanswered =
                waiting.questions.keys().enumerate().filter(|(_, name)| !waiting.answers.contains_key(*name));
            unanswered.for_each(|(index, _)| _ = exchange.send(outbound::withdrawal(&waiting.request_id(index))));
        }
        Some(*waiting)
    }

    pub(super) fn drop_questions(&self, state: &mut State) {
        self.close_round(state);
        state.queued.clear();
    }
}
