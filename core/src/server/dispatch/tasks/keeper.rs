//! The running side of a task, which keeps its record and its handler in step.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::job::{Event, Job};
use super::record::{self, End, Task};
use crate::handler::{AnswerSender, Call, CallSink, Outcome, Output, Request, Round};
use crate::host::tags::Claim;
use crate::protocol::{InputRequest, InputRequired, Object, Revision, RpcError};
use crate::server::dispatch::exchange::Exchange;
use crate::server::dispatch::{Dispatcher, RequestKey, input, result, run, stopping};
use crate::server::registry::Entry;
use crate::store;
use crate::util::log::LogLevel;
use crate::util::random;
use crate::util::text::quoted;

/// Progress is written to the store no more often than this.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

struct Keeper {
    dispatcher: Arc<Dispatcher>,
    entry: Arc<Entry>,
    request: Arc<Request>,
    id: String,
    job: Arc<Job>,
    /// The record as it was first stored, from which it is made again if the store loses it.
    seed: Task,
    /// By their keys, which are never used twice.
    questions: IndexMap<String, Question>,
    asked: u64,
    /// What a handler that has returned for answers is to be entered with.
    round: Option<Round>,
    rounds_without_questions: u8,
    /// How long the handler had run at that instant, not counting the waits for answers.
    clock: (Duration, Instant),
    /// How the task has ended, until that is stored.
    end: Option<End>,
    /// Whether the handler has been entered and has not answered.
    is_running: bool,
    _tag: Option<Claim>,
}

struct Question {
    request: InputRequest,
    asked_at: Instant,
    asker: Asker,
}

enum Asker {
    Waiting(AnswerSender),
    /// The handler has returned, and gave the question this name.
    Returned(String),
}

impl Dispatcher {
    /// Answers a call with a task, and then runs it.
    pub(in crate::server::dispatch) fn start_task(
        self: &Arc<Self>,
        entry: Arc<Entry>,
        request: Arc<Request>,
        round: Option<Round>,
        exchange: Exchange,
    ) -> Option<RequestKey> {
        let this = self.clone();
        self.run_errand("tasks", exchange, async move |call| {
            let (sender, events) = mpsc::unbounded_channel();
            let mut keeper = match Keeper::new(this, entry, request, sender) {
                Ok(keeper) => keeper,
                Err(error) => return call.finish(error),
            };
            // Nothing runs unless the task is stored and its client is still there to learn the id.
            match keeper.create().await {
                Err(error) => call.finish(error),
                Ok(()) if call.is_cancelled() => _ = keeper.dispatcher.replica.store.remove(&keeper.key()).await,
                Ok(()) => {
                    call.finish(Output::Full(keeper.seed.as_result(&keeper.id, "task")));
                    keeper.enter(round);
                    keeper.keep(events).await;
                }
            }
        })
    }
}

impl Keeper {
    fn new(
        dispatcher: Arc<Dispatcher>,
        entry: Arc<Entry>,
        request: Arc<Request>,
        events: mpsc::UnboundedSender<Event>,
    ) -> Result<Self, RpcError> {
        let (id, limits) = (random::id(), &dispatcher.config().limits);
        let job = Arc::new(Job::new(events, dispatcher.runtime.clone()));
        let mut jobs = dispatcher.jobs.lock();
        if dispatcher.is_stopping() {
            return Err(stopping());
        }
        if jobs.len() >= limits.max_running_tasks {
            let text = format!("The server is busy with {} tasks (max_running_tasks)", jobs.len());
            return Err(RpcError::internal(text));
        }
        jobs.insert(id.clone(), job.clone());
        drop(jobs);
        Ok(Self {
            _tag: dispatcher.tags.claim(request.caller.tag),
            seed: Task::new(request.caller.subject(), &entry.scopes, &dispatcher.replica.id, limits.task_ttl),
            dispatcher,
            entry,
            request,
            id,
            job,
            questions: IndexMap::new(),
            asked: 0,
            round: None,
            rounds_without_questions: 0,
            clock: (Duration::ZERO, Instant::now()),
            end: None,
            is_running: false,
        })
    }

    fn key(&self) -> String {
        record::key(&self.id)
    }

    async fn create(&self) -> Result<(), RpcError> {
        let ttl = self.dispatcher.config().limits.task_ttl;
        self.dispatcher.replica.store.swap(&self.key(), None, &store::encode(&self.seed), ttl).await.map(drop)
    }

    fn enter(&mut self, round: Option<Round>) {
        self.is_running = true;
        self.entry.handler.call(Call::new(self.request.clone(), round, self.job.clone()));
    }

    /// Runs until the record says that the task has ended, whoever wrote that.
    async fn keep(&mut self, mut events: mpsc::UnboundedReceiver<Event>) {
        let (dispatcher, job, id) = (self.dispatcher.clone(), self.job.clone(), self.id.clone());
        let limits = &dispatcher.config().limits;
        let mut watch = dispatcher.replica.watch_task(&id);
        // The record is read this often in any case: to renew it, to try again, and for news that was missed.
        let pause = limits.replica_timeout.min(limits.task_ttl / 4);
        let mut stored_at = Instant::now();
        loop {
            let progressed = async {
                tokio::time::sleep_until(stored_at + PROGRESS_INTERVAL).await;
                job.progressed.notified().await;
            };
            let next_look = Instant::now() + pause;
            let next_look = self.deadline().map_or(next_look, |deadline| deadline.min(next_look));
            tokio::select! {
                Some(event) = events.recv() => self.take(event),
                () = watch.changed() => {}
                () = progressed => {}
                () = withdrawal(&mut self.questions) => {}
                () = tokio::time::sleep_until(next_look) => {}
            }
            while let Ok(event) = events.try_recv() {
                self.take(event);
            }
            self.enforce_deadlines();
            match dispatcher.revise_task_record(&id, |record| Ok(self.reconcile(record))).await {
                Ok(task) if task.as_ref().is_some_and(|task| task.end.is_some()) => break,
                Ok(_) => stored_at = Instant::now(),
                Err(_) if self.end.is_some() && stored_at.elapsed() > limits.task_ttl => return,
                Err(_) => {}
            }
        }
        self.end = None;
    }

    /// Takes the client's answers out of the record, and puts the handler's state in. True if that changed it.
    fn reconcile(&mut self, record: &mut Option<Task>) -> bool {
        let mut changed = record.is_none();
        let task = record.get_or_insert_with(|| self.seed.clone());
        if task.end.is_some() {
            return false;
        }
        for (key, answer) in std::mem::take(&mut task.answers) {
            self.deliver(&key, answer);
            changed = true;
        }
        if let Some(end) = &self.end {
            task.finish(end.clone());
            return true;
        }
        if !task.questions.keys().eq(self.questions.keys()) {
            task.questions = self.questions.iter().map(|(key, open)| (key.clone(), open.request.clone())).collect();
            changed = true;
        }
        let message = self.job.status_message();
        changed |= std::mem::replace(&mut task.message, message) != task.message;
        let half_ttl = self.dispatcher.config().limits.task_ttl.as_millis() as u64 / 2;
        changed || task.expires_at < store::now() + half_ttl
    }

    fn take(&mut self, event: Event) {
        self.read_clock();
        match event {
            _ if self.end.is_some() => {}
            Event::Finished(outcome) => {
                self.is_running = false;
                match outcome {
                    Outcome::NeedsInput(input) => self.open_round(input),
                    outcome => self.conclude(outcome),
                }
            }
            Event::Asked(question, sender) => match input::check_question(&self.request, Revision::LATEST, &question) {
                Ok(()) => self.ask(question, Asker::Waiting(sender)),
                Err(error) => _ = sender.send(Err(error)),
            },
            Event::Stopping => {}
            Event::Stopped => self.cut_short(),
        }
    }

    fn ask(&mut self, request: InputRequest, asker: Asker) {
        self.asked += 1;
        self.questions
            .insert(format!("question-{}", self.asked), Question { request, asked_at: Instant::now(), asker });
    }

    fn open_round(&mut self, input: InputRequired) {
        self.questions.clear();
        if let Err(refusal) = input::check_questions(&self.request, Revision::LATEST, &input) {
            return self.conclude(refusal);
        }
        let round = Round::new(Object::new(), input.state);
        if !input.requests.is_empty() {
            (self.round, self.rounds_without_questions) = (Some(round), 0);
            input.requests.into_iter().for_each(|(name, question)| self.ask(question, Asker::Returned(name)));
        } else if self.rounds_without_questions < input::MOST_ROUNDS {
            self.rounds_without_questions += 1;
            self.enter(Some(round));
        } else {
            self.conclude(input::too_many_rounds());
        }
    }

    fn deliver(&mut self, key: &str, answer: Value) {
        self.read_clock();
        match self.questions.shift_remove(key).map(|question| question.asker) {
            Some(Asker::Waiting(handler)) => _ = handler.send(Ok(answer)),
            Some(Asker::Returned(name)) => {
                self.round.as_mut().map(|round| round.responses.insert(name, answer));
                let has_all = !self.questions.values().any(|open| matches!(open.asker, Asker::Returned(_)));
                if let Some(round) = self.round.take_if(|_| has_all) {
                    self.enter(Some(round));
                }
            }
            None => {}
        }
    }

    /// Must come before each change to `questions`.
    fn read_clock(&mut self) {
        let ((spent, since), now) = (self.clock, Instant::now());
        self.clock = (if self.questions.is_empty() { spent + (now - since) } else { spent }, now);
    }

    /// When the oldest question or the tool itself runs out of time.
    fn deadline(&self) -> Option<Instant> {
        match self.questions.first() {
            _ if self.end.is_some() => None,
            Some((_, oldest)) => Some(oldest.asked_at + self.dispatcher.config().limits.input_timeout),
            None => self.entry.timeout.map(|timeout| self.clock.1 + timeout.saturating_sub(self.clock.0)),
        }
    }

    fn enforce_deadlines(&mut self) {
        self.read_clock();
        self.questions.retain(|_, open| !matches!(&open.asker, Asker::Waiting(handler) if handler.is_closed()));
        let overdue = self.deadline().is_some_and(|deadline| deadline <= Instant::now());
        match (self.questions.is_empty(), self.entry.timeout) {
            (true, Some(timeout)) if overdue => self.conclude(run::timed_out(timeout)),
            (false, _) if overdue => self.conclude(input::unanswered(&self.dispatcher.config().limits)),
            (false, _) if self.dispatcher.is_stopping() => self.cut_short(),
            _ => {}
        }
    }

    /// Settles what the request would have been answered with, had it not become a task.
    fn cut_short(&mut self) {
        self.dispatcher.note_cut_short(&self.entry);
        self.conclude(super::not_run_again(super::INTERRUPTED).into());
    }

    fn conclude(&mut self, outcome: Outcome) {
        self.cancel_handler();
        self.questions.clear();
        let dispatcher = &self.dispatcher;
        let longest = dispatcher.config().limits.max_message_bytes;
        let shaped = result::shape(dispatcher, &self.entry, &self.request, Revision::LATEST, outcome);
        self.end = Some(match shaped.map(|completed| dispatcher.shared.outbound.bare_result(completed)) {
            Ok(result) if result.as_str().len() <= longest => End::Completed(result.into_raw()),
            Ok(_) => End::Failed(RpcError::internal(format!(
                "The task finished, but its result is longer than {longest} bytes (max_message_bytes)"
            ))),
            Err(error) => End::Failed(error),
        });
    }

    fn cancel_handler(&mut self) {
        if std::mem::take(&mut self.is_running) {
            self.job.cancellation().set();
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.cancel_handler();
        if self.end.is_some() {
            let text = format!("the end of a task of tool {} could not be stored", quoted(&self.entry.key));
            self.dispatcher.config().logger.log(LogLevel::Error, &text);
        }
        self.dispatcher.jobs.lock().remove(&self.id);
        self.dispatcher.note_landing();
    }
}

/// Waits until the handler gives up on one of its questions.
async fn withdrawal(questions: &mut IndexMap<String, Question>) {
    std::future::poll_fn(|context| {
        let is_withdrawn = |open: &mut Question| match &mut open.asker {
            Asker::Waiting(handler) => handler.poll_closed(context).is_ready(),
            Asker::Returned(_) => false,
        };
        if questions.values_mut().any(is_withdrawn) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
