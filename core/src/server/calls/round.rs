//! An input round: some questions for the client, and the handler to resume with their answers.
//!
//! Calls and tasks carry the questions in their own ways. What may be asked, and what becomes of the answers, is here.

use std::task::{Context, Poll};

use indexmap::IndexMap;
use serde_json::Value;

use crate::config::Limits;
use crate::handler::{AnswerSender, Failure, Kind, Outcome, Request, Round};
use crate::protocol::choices::Choices;
use crate::protocol::{InputRequest, InputRequired, Object, RpcError, messages};
use crate::schema;
use crate::server::codec::{Codec, questions};
use crate::util::json::Json;

/// How often a handler is entered again when its client has no way to stop that.
const MOST_ROUNDS: u8 = 10;
/// The name of a running handler's one question.
pub(super) const QUESTION: &str = "answer";
const CANNOT_ASK: &str = "only tools, resources and prompts can ask the client";

pub(super) type Questions = IndexMap<String, InputRequest>;
/// By the name of each form that has choices which are not strings.
pub(super) type RealChoices = IndexMap<String, Choices>;

pub(crate) struct InputRound {
    pub(super) questions: Questions,
    choices: RealChoices,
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
        let mut questions = Questions::from([(QUESTION.into(), question)]);
        match prepare(request, codec, &mut questions, RpcError::internal) {
            Ok(choices) => Some(Self { questions, choices, answers: Object::new(), asker: Asker::Waiting(handler) }),
            Err(refusal) => {
                let _ = handler.send(Err(refusal));
                None
            }
        }
    }

    /// For the questions of a handler that has returned. If they may not be asked, the error is how its call ends.
    pub(crate) fn returned(request: &Request, codec: Codec, mut input: InputRequired) -> Result<Self, Outcome> {
        let choices = prepare_input(request, codec, &mut input)?;
        Ok(Self { questions: input.requests, choices, answers: Object::new(), asker: Asker::Returned(input.state) })
    }

    /// The questions that are open, each with its index.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = (usize, &InputRequest)> {
        let open = self.questions.iter().enumerate().filter(|(_, (name, _))| !self.answers.contains_key(*name));
        open.map(|(index, (_, question))| (index, question))
    }

    /// Takes an answer that has been checked. Only the first for each question counts.
    pub(crate) fn accept(&mut self, index: usize, mut answer: Value) {
        if let Some((name, _)) = self.questions.get_index(index) {
            self.choices.get(name).inspect(|choices| choices.restore(&mut answer));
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

/// Gives the questions the form in which they are sent. Fails if they may not be put to the request's client.
pub(super) fn prepare_input(
    request: &Request,
    codec: Codec,
    input: &mut InputRequired,
) -> Result<RealChoices, Outcome> {
    if can_ask(request.kind) && input.requests.is_empty() && input.state.is_none() {
        return Err(Failure::new("a request for input needs a question or state").into());
    }
    prepare(request, codec, &mut input.requests, |fault| Failure::new(fault).into())
}

/// `blame` makes the error for what is the handler's own fault.
fn prepare<E: From<RpcError>>(
    request: &Request,
    codec: Codec,
    asked: &mut Questions,
    blame: impl Fn(String) -> E,
) -> Result<RealChoices, E> {
    if !can_ask(request.kind) {
        return Err(blame(CANNOT_ASK.into()));
    }
    let mut real = RealChoices::new();
    for (name, question) in asked.iter_mut() {
        match question {
            InputRequest::Sample { params } => messages::complete_sampling_request(params),
            InputRequest::Elicit { params } => {
                let choices =
                    params.get_mut("requestedSchema").map(Choices::show_as_text).transpose().map_err(&blame)?;
                real.extend(choices.filter(|choices| !choices.is_empty()).map(|choices| (name.clone(), choices)));
            }
            InputRequest::ListRoots { .. } => {}
        }
        schema::check_question(question).map_err(&blame)?;
    }
    questions::fit_to_client(codec, &request.client_capabilities(), asked.values_mut())?;
    Ok(real)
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
