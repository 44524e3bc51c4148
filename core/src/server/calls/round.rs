//! An input round: some questions for the client, and the handler to resume with their answers.
//!
//! Calls and tasks carry the questions in their own ways. What may be asked, and what becomes of the answers, is here.

use std::task::{Context, Poll};

use indexmap::IndexMap;
use serde_json::Value;

use crate::config::Limits;
use crate::handler::{AnswerSender, Failure, Kind, Outcome, Request, Round};
use crate::protocol::{InputRequest, InputRequired, Object, RpcError};
use crate::schema;
use crate::server::codec::{Codec, outbound};
use crate::util::json::Json;

/// How often a handler is entered again when its client has no way to stop that.
const MOST_ROUNDS: u8 = 10;
/// The name of a running handler's one question.
pub(super) const QUESTION: &str = "answer";
const CANNOT_ASK: &str = "only tools, resources and prompts can ask the client";

pub(super) type Questions = IndexMap<String, InputRequest>;

pub(crate) struct InputRound {
    pub(super) questions: Questions,
    answers: Object,
    asker: Asker,
}

enum Asker {
    /// The handler is still running, and waits.
    Waiting(AnswerSender),
    /// The handler has returned, and left this state.
    Returned(Option<Json>),
}

impl InputRound {
    /// For the question of a handler that waits. If it may not be asked, the handler is given the error.
    pub(crate) fn asked(
        request: &Request,
        codec: Codec,
        question: InputRequest,
        handler: AnswerSender,
    ) -> Option<Self> {
        let questions = Questions::from([(QUESTION.into(), question)]);
        if let Err(refusal) = check(request, codec, &questions, RpcError::internal) {
            let _ = handler.send(Err(refusal));
            return None;
        }
        Some(Self { questions, answers: Object::new(), asker: Asker::Waiting(handler) })
    }

    /// For the questions of a handler that has returned. If they may not be asked, the error is how its call ends.
    pub(crate) fn returned(request: &Request, codec: Codec, input: InputRequired) -> Result<Self, Outcome> {
        check_input(request, codec, &input)?;
        Ok(Self { questions: input.requests, answers: Object::new(), asker: Asker::Returned(input.state) })
    }

    /// The questions that are open, each with its index.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = (usize, &InputRequest)> {
        let open = self.questions.iter().enumerate().filter(|(_, (name, _))| !self.answers.contains_key(*name));
        open.map(|(index, (_, question))| (index, question))
    }

    /// Takes an answer that has been checked. Only the first for each question counts.
    pub(crate) fn accept(&mut self, index: usize, answer: Value) {
        if let Some((name, _)) = self.questions.get_index(index) {
            self.answers.entry(name).or_insert(answer);
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.answers.len() == self.questions.len()
    }

    /// Whether the handler has given up waiting.
    pub(crate) fn is_withdrawn(&self) -> bool {
        matches!(&self.asker, Asker::Waiting(handler) if handler.is_closed())
    }

    pub(crate) fn poll_withdrawn(&mut self, task: &mut Context<'_>) -> Poll<()> {
        match &mut self.asker {
            Asker::Waiting(handler) => handler.poll_closed(task),
            Asker::Returned(_) => Poll::Pending,
        }
    }

    /// Gives a waiting handler its answer. For one that has returned, gives what to enter it with.
    pub(crate) fn resume(mut self) -> Option<Round> {
        match self.asker {
            Asker::Waiting(handler) => _ = handler.send(Ok(self.answers.shift_remove(QUESTION)?)),
            Asker::Returned(state) => return Some(Round::new(self.answers, state)),
        }
        None
    }

    /// Gives a waiting handler the error. For one that has returned, gives how its call ends.
    pub(super) fn fail(self, error: RpcError) -> Option<Outcome> {
        match self.asker {
            Asker::Waiting(handler) => _ = handler.send(Err(error)),
            Asker::Returned(_) => return Some(error.into()),
        }
        None
    }
}

pub(super) fn can_ask(kind: Kind) -> bool {
    matches!(kind, Kind::Tool | Kind::Resource | Kind::Prompt)
}

/// Fails if a handler may not put this to its request's client.
pub(super) fn check_input(request: &Request, codec: Codec, input: &InputRequired) -> Result<(), Outcome> {
    if can_ask(request.kind) && input.requests.is_empty() && input.state.is_none() {
        return Err(Failure::new("a request for input needs a question or state").into());
    }
    check(request, codec, &input.requests, |fault| Failure::new(fault).into())
}

/// `blame` makes the error for what is the handler's own fault.
fn check<E: From<RpcError>>(
    request: &Request,
    codec: Codec,
    questions: &Questions,
    blame: impl Fn(String) -> E,
) -> Result<(), E> {
    if !can_ask(request.kind) {
        return Err(blame(CANNOT_ASK.into()));
    }
    questions.values().try_for_each(schema::check_question).map_err(blame)?;
    Ok(outbound::check_capabilities(codec, &request.client_capabilities(), questions.values())?)
}

/// Counts one more round, and fails if that is too many.
pub(crate) fn count(rounds: &mut u8) -> Result<(), Outcome> {
    *rounds += 1;
    if *rounds > MOST_ROUNDS {
        return Err(Outcome::ToolError(format!("The call still needed input after {MOST_ROUNDS} rounds")));
    }
    Ok(())
}

pub(crate) fn unanswered(limits: &Limits) -> Outcome {
    let seconds = limits.input_timeout.as_secs_f64();
    Outcome::ToolError(format!("The client did not answer within {seconds} s (input_timeout)"))
}
