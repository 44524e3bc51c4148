//! How a call asks its client, one round at a time.
//!
//! In a session each question is sent as a request, and the call's own request stays open. Without one, that request
//! is answered with the questions, and the call pauses until a new request brings the answer.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::MutexGuard;
use serde_json::Value;

use super::active::{ActiveCall, State};
use super::exchange::{Exchange, RequestKey};
use super::in_flight::Admission;
use super::round::{self, InputRound, QUESTION};
use super::{call_is_gone, request_state};
use crate::handler::{AnswerSender, CallSink, Outcome, Request, Round};
use crate::protocol::{InputRequired, Object, RpcError};
use crate::schema;
use crate::server::codec::outbound::{self, Completed};
use crate::server::codec::params::read;
use crate::server::session::Session;
use crate::util::random;
use crate::util::text::quoted;

/// A round whose questions the client has been given.
pub(super) struct OpenRound {
    /// Random and new for each round, so an answer is used once.
    ticket: String,
    round: InputRound,
}

impl OpenRound {
    fn request_id(&self, index: usize) -> String {
        format!("{}-{index}", self.ticket)
    }
}

impl State {
    fn round_of(&self, ticket: &str) -> Option<&OpenRound> {
        self.open_round.as_deref().filter(|open| open.ticket == ticket)
    }

    pub(super) fn exchange_in_session(&self) -> Option<&Exchange> {
        self.exchange.as_ref().filter(|exchange| exchange.session.is_some())
    }
}

impl ActiveCall {
    /// Opens a round for the first of the running handler's questions that can be asked.
    pub(super) fn ask_next(self: &Arc<Self>, state: &mut State) {
        // With no request open there is nothing to ask on, so the round must stay until its answer brings one.
        if state.exchange.is_some() && state.open_round.as_ref().is_some_and(|open| open.round.is_withdrawn()) {
            self.close_round(state);
            self.set_timeout_paused(state, false);
        }
        while state.open_round.is_none()
            && let Some((question, handler)) = state.queued.pop_front()
        {
            let Some(exchange) = state.exchange.as_ref().filter(|_| !handler.is_closed()) else { continue };
            if let Some(round) = InputRound::asked(&state.request, exchange.codec, question, handler) {
                self.open_round(state, round);
            }
        }
    }

    /// Stands between a handler and its answer, to close the round and restart the clock when the handler gives up.
    pub(super) fn watch_for_withdrawal(self: &Arc<Self>, mut handler: AnswerSender) -> AnswerSender {
        let (this, (sender, mut answer)) = (self.clone(), tokio::sync::oneshot::channel());
        self.calls.runtime.spawn(async move {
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

    /// Asks the questions of a handler that has returned, in a session, and then enters it again.
    pub(super) fn ask_and_reenter(self: &Arc<Self>, mut state: MutexGuard<'_, State>, input: InputRequired) {
        self.drop_questions(&mut state);
        let Some(codec) = state.exchange.as_ref().map(|exchange| exchange.codec) else { return };
        let refusal =
            match round::count(&mut state.rounds).and_then(|()| InputRound::returned(&state.request, codec, input)) {
                Ok(round) if round.is_complete() => return self.go_on(state, round.resume()),
                Ok(round) => self.open_round(&mut state, round),
                Err(refusal) => Some(refusal),
            };
        if refusal.is_some() {
            self.end(state, refusal);
        }
    }

    /// Takes the answer that a new request has brought. Without it, the question is asked again.
    pub(super) fn resume(
        self: &Arc<Self>,
        ticket: &str,
        mut responses: Object,
        request: Option<Arc<Request>>,
        mut exchange: Exchange,
    ) -> Option<RequestKey> {
        let mut state = self.state.lock();
        let Some(open) = state.round_of(ticket) else {
            return exchange.answer(&self.calls.shared, Err(call_is_gone()));
        };
        let Some(answer) = responses.shift_remove(QUESTION) else {
            return exchange.answer(&self.calls.shared, self.pause_result(&state.request, open));
        };
        exchange.holder = self.holder;
        let key = self.attach(&mut state, exchange, Admission::Answer)?;
        if let Some(request) = request {
            // The handler still has the first request.
            state.memory.set(&self.calls.in_flight.memory, self.weight + request.weight());
            state.request = request;
        }
        self.accept(state, 0, Ok(answer));
        Some(key)
    }

    /// Takes a client's response to one question, if that was asked in its session.
    pub(super) fn take_response(
        self: &Arc<Self>,
        session: &Session,
        ticket: &str,
        index: usize,
        result: Result<&str, RpcError>,
    ) {
        let state = self.state.lock();
        let asked = state.exchange.as_ref().and_then(|exchange| exchange.session.as_ref());
        if asked.is_some_and(|asked| asked.channel == session.channel) && state.round_of(ticket).is_some() {
            let refused =
                |error: RpcError| RpcError::internal(format!("The client did not answer: {}", quoted(&error.message)));
            self.accept(state, index, result.map_err(refused).and_then(|raw| read("answer", raw)));
        }
    }

    pub(super) fn drop_questions(&self, state: &mut State) {
        self.close_round(state);
        state.queued.clear();
    }

    /// Asks a round's questions. If that fails, and no handler waits to be told, this gives how the call ends.
    fn open_round(self: &Arc<Self>, state: &mut State, round: InputRound) -> Option<Outcome> {
        let open = OpenRound { ticket: random::id(), round };
        let paused = &self.calls.paused;
        if let Err(error) = paused.register(&open.ticket, self).and_then(|()| self.send_questions(state, &open)) {
            paused.remove(&open.ticket);
            return open.round.fail(error);
        }
        state.open_round = Some(Box::new(open));
        self.set_timeout_paused(state, true);
        let limits = &self.calls.config().limits;
        self.abort_at(state, Instant::now() + limits.input_timeout, round::unanswered(limits));
        None
    }

    fn send_questions(&self, state: &mut State, open: &OpenRound) -> Result<(), RpcError> {
        if let Some(exchange) = state.exchange_in_session() {
            let send = |(index, question)| {
                exchange.send(outbound::question(exchange.codec, &open.request_id(index), question))
            };
            let sent = open.round.unanswered().all(send);
            return sent
                .then_some(())
                .ok_or_else(|| RpcError::internal("The client has no stream open on which to ask it"));
        }
        let result = self.pause_result(&state.request, open)?;
        if let Some(exchange) = self.detach(state) {
            exchange.reply(&self.calls.shared, Ok(result));
        }
        Ok(())
    }

    fn pause_result(&self, request: &Request, open: &OpenRound) -> Result<Completed, RpcError> {
        request_state::paused(&self.calls.shared, request, &open.round.questions, &self.calls.replica_id, &open.ticket)
    }

    /// Takes the answer to one question of the open round, and resumes if it was the last or is no answer.
    fn accept(self: &Arc<Self>, mut state: MutexGuard<'_, State>, index: usize, answer: Result<Value, RpcError>) {
        let Some(OpenRound { round, .. }) = state.open_round.as_deref_mut() else { return };
        let Some((_, question)) = round.questions.get_index(index) else { return };
        let checked = answer.and_then(|mut answer| match schema::check_answer(question, &mut answer) {
            Ok(()) => Ok(answer),
            Err(why) => Err(RpcError::invalid_params(format!("The client's answer does not fit the question: {why}"))),
        });
        let unusable = checked.as_ref().err().cloned();
        round.accept(index, checked.unwrap_or_default());
        if unusable.is_none() && !round.is_complete() {
            return;
        }
        let Some(round) = self.close_round(&mut state) else { return };
        self.set_timeout_paused(&mut state, false);
        match unusable {
            None => self.go_on(state, round.resume()),
            Some(error) => match round.fail(error) {
                None => self.go_on(state, None),
                end => self.end(state, end),
            },
        }
    }

    /// Goes on after a round: with the handler's next `round`, or else with what the running handler did meanwhile.
    fn go_on(self: &Arc<Self>, mut state: MutexGuard<'_, State>, round: Option<Round>) {
        if round.is_some() {
            let request = state.request.clone();
            drop(state);
            self.enter(request, round);
        } else if let Some(outcome) = state.parked.take() {
            drop(state);
            self.clone().finish(*outcome);
        } else {
            self.ask_next(&mut state);
        }
    }

    fn close_round(&self, state: &mut State) -> Option<InputRound> {
        let open = state.open_round.take()?;
        self.calls.paused.remove(&open.ticket);
        if let Some(exchange) = state.exchange_in_session() {
            let withdraw = |(index, _)| _ = exchange.send(outbound::withdrawal(&open.request_id(index)));
            open.round.unanswered().for_each(withdraw);
        }
        Some(open.round)
    }
}
