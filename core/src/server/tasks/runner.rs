//! The running side of a task, which keeps its record and its handler in step.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::sleep_until;

use super::handle::{Event, TaskHandle};
use super::record::{self, End, Task};
use super::{Tasks, unstored};
use crate::handler::{Call, CallSink, Outcome, Output, Request, Round};
use crate::host::tags::Claim;
use crate::protocol::{InputRequest, InputRequired, RpcError};
use crate::server::calls::round::{self, InputRound};
use crate::server::calls::{CallOrigin, result, timed_out};
use crate::server::codec::Codec;
use crate::server::metrics::{self, Ending};
use crate::server::registry::Entry;
use crate::store;
use crate::util::budget::{Charge, Holder};
use crate::util::log::LogLevel;
use crate::util::random;
use crate::util::text::quoted;
use crate::util::timer::Timer;

/// Progress is written to the store no more often than this.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
const STORED: &str = "max_stored_bytes";

struct TaskRunner {
    tasks: Arc<Tasks>,
    entry: Arc<Entry>,
    request: Arc<Request>,
    id: String,
    handle: Arc<TaskHandle>,
    /// The record as it was first stored, from which it is made again if the store loses it.
    seed: Task,
    /// Oldest first.
    rounds: Vec<OpenRound>,
    questions_asked: usize,
    rounds_without_questions: u8,
    /// The tool's own, which stands still while a round is open.
    timeout: Option<Timer>,
    /// How the task has ended, until that is stored.
    end: Option<End>,
    /// Whether the handler has been entered and has not answered.
    is_running: bool,
    /// When the handler was first entered, and what the metrics are told at the end.
    started: Option<Instant>,
    ending: Ending,
    _tag: Option<Claim>,
    /// Its place among the running tasks, and its request's memory.
    _charges: [Charge; 2],
    /// For `end`.
    result_memory: Charge,
}

struct OpenRound {
    round: InputRound,
    /// How many questions the task had asked before, so that no key is used twice.
    offset: usize,
    asked_at: Instant,
}

impl OpenRound {
    fn key(&self, index: usize) -> String {
        format!("question-{}", self.offset + index + 1)
    }
}

/// Answers `call` with a new task, and runs that to its end.
pub(super) async fn run(tasks: Arc<Tasks>, entry: Arc<Entry>, request: Arc<Request>, round: Option<Round>, call: Call) {
    let (sender, events) = mpsc::unbounded_channel();
    let mut runner = match TaskRunner::new(tasks.clone(), entry.clone(), request.clone(), sender) {
        Ok(runner) => runner,
        Err(error) => {
            metrics::record(&tasks.calls.shared, &entry, &request.caller, Ending::of_error(&error), None);
            return call.finish(error);
        }
    };
    // Nothing runs unless the task is stored and its client is still there to learn the id.
    match runner.create().await {
        Err(error) => {
            runner.ending = Ending::of_error(&error);
            call.finish(error);
        }
        Ok(()) if call.is_cancelled() => _ = runner.tasks.cluster.store.remove(&runner.key()).await,
        Ok(()) => {
            call.finish(Output::Full(runner.seed.as_result(&runner.id, "task")));
            runner.enter(round);
            runner.keep_in_step(events).await;
        }
    }
}

impl TaskRunner {
    fn new(
        tasks: Arc<Tasks>,
        entry: Arc<Entry>,
        request: Arc<Request>,
        events: mpsc::UnboundedSender<Event>,
    ) -> Result<Self, RpcError> {
        let (id, limits) = (random::id(), &tasks.config().limits);
        let origin = CallOrigin { calls: tasks.calls.clone(), entry: entry.clone(), codec: Codec::LATEST };
        let holder = Holder::of(request.caller.subject());
        let handle = Arc::new(TaskHandle::new(events, origin, tasks.unstored.clone(), holder));
        let mut running = tasks.running.lock();
        tasks.calls.shutdown.check()?;
        let busy = || RpcError::overloaded("max_running_tasks", "The server has no room for another task now");
        let place = Charge::take(&tasks.budget, holder, 1).ok_or_else(busy)?;
        let memory = tasks.calls.in_flight.hold_bytes(holder, request.weight())?;
        running.insert(id.clone(), handle.clone());
        drop(running);
        Ok(Self {
            _tag: tasks.calls.tags.claim(request.caller.tag),
            result_memory: Charge::default(),
            _charges: [place, memory],
            timeout: entry.timeout.map(|timeout| Timer::start(timeout, Instant::now())),
            seed: Task::new(request.caller.subject(), &entry.scopes, &tasks.cluster.id, limits.task_ttl),
            tasks,
            entry,
            request,
            id,
            handle,
            rounds: Vec::new(),
            questions_asked: 0,
            rounds_without_questions: 0,
            end: None,
            is_running: false,
            started: None,
            ending: Ending::Cancelled,
        })
    }

    fn key(&self) -> String {
        record::key(&self.id)
    }

    async fn create(&self) -> Result<(), RpcError> {
        let ttl = self.tasks.config().limits.task_ttl;
        self.tasks.cluster.store.swap(&self.key(), None, &store::encode(&self.seed), ttl).await.map(drop)
    }

    fn enter(&mut self, round: Option<Round>) {
        self.is_running = true;
        self.started.get_or_insert_with(Instant::now);
        self.entry.handler.call(Call::new(self.request.clone(), round, self.handle.clone()));
    }

    /// Runs until the record says that the task has ended, whoever wrote that.
    async fn keep_in_step(&mut self, mut events: mpsc::UnboundedReceiver<Event>) {
        let (tasks, handle, id) = (self.tasks.clone(), self.handle.clone(), self.id.clone());
        let limits = &tasks.config().limits;
        let mut watch = tasks.watchers.watch(&id);
        // The record is read this often in any case: to renew it, to try again, and for a message that was missed.
        let pause = limits.replica_timeout.min(limits.task_ttl / 4);
        let mut stored_at = Instant::now();
        loop {
            let progressed = async {
                sleep_until((stored_at + PROGRESS_INTERVAL).into()).await;
                handle.progressed.notified().await;
            };
            let next_look = Instant::now() + pause;
            let next_look = self.deadline().map_or(next_look, |deadline| deadline.min(next_look));
            tokio::select! {
                Some(event) = events.recv() => self.take(event),
                () = watch.changed() => {}
                () = progressed => {}
                () = withdrawal(&mut self.rounds) => {}
                () = sleep_until(next_look.into()) => {}
            }
            while let Ok(event) = events.try_recv() {
                self.take(event);
            }
            self.enforce_deadlines();
            match tasks.revise_task_record(&id, |record| Ok(self.reconcile(record))).await {
                Ok(task) if task.as_ref().is_some_and(|task| task.end.is_some()) => break,
                Ok(_) => stored_at = Instant::now(),
                Err(error) if error.reached_limit() == Some(STORED) && matches!(self.end, Some(End::Completed(_))) => {
                    tasks.calls.shared.usage.note(&error, self.request.caller.subject());
                    self.conclude(unstored::dropped(STORED).into());
                    // This has the loop store that at once.
                    tasks.watchers.wake(&id);
                }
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
        if !task.questions.keys().cloned().eq(self.open_questions().map(|(key, _)| key)) {
            task.questions = self.open_questions().map(|(key, question)| (key, question.clone())).collect();
            changed = true;
        }
        let message = self.handle.status_message();
        changed |= std::mem::replace(&mut task.message, message) != task.message;
        let half_ttl = self.tasks.config().limits.task_ttl.as_millis() as u64 / 2;
        changed || task.expires_at < store::now() + half_ttl
    }

    fn take(&mut self, event: Event) {
        match event {
            _ if self.end.is_some() => {}
            Event::Finished(outcome, memory) => {
                (self.is_running, self.result_memory) = (false, memory);
                match outcome {
                    Outcome::NeedsInput(input) => self.ask_and_reenter(input).unwrap_or_else(|end| self.conclude(end)),
                    outcome => self.conclude(outcome),
                }
            }
            Event::Asked(question, handler) => {
                if let Some(round) = InputRound::asked(&self.request, Codec::LATEST, question, handler) {
                    self.open(round);
                }
            }
            Event::Stopping => {}
            Event::Stopped => self.cut_short(),
        }
    }

    fn ask_and_reenter(&mut self, input: InputRequired) -> Result<(), Outcome> {
        self.change_rounds(Vec::clear);
        let round = InputRound::returned(&self.request, Codec::LATEST, input)?;
        if round.is_complete() {
            round::count(&mut self.rounds_without_questions)?;
            self.enter(round.resume());
        } else {
            self.rounds_without_questions = 0;
            self.open(round);
        }
        Ok(())
    }

    fn open(&mut self, round: InputRound) {
        let offset = self.questions_asked;
        self.questions_asked += round.unanswered().count();
        self.change_rounds(|rounds| rounds.push(OpenRound { round, offset, asked_at: Instant::now() }));
    }

    fn open_questions(&self) -> impl Iterator<Item = (String, &InputRequest)> {
        self.rounds.iter().flat_map(|open| open.round.unanswered().map(|(index, question)| (open.key(index), question)))
    }

    fn deliver(&mut self, key: &str, answer: Value) {
        let index_in = |open: &OpenRound| open.round.unanswered().map(|(index, _)| index).find(|&i| open.key(i) == key);
        let found = self.rounds.iter().enumerate().find_map(|(position, open)| Some((position, index_in(open)?)));
        let Some((position, index)) = found else { return };
        self.rounds[position].round.accept(index, answer);
        if self.rounds[position].round.is_complete()
            && let Some(next) = self.change_rounds(|rounds| rounds.remove(position)).round.resume()
        {
            self.enter(Some(next));
        }
    }

    fn change_rounds<T>(&mut self, change: impl FnOnce(&mut Vec<OpenRound>) -> T) -> T {
        let changed = change(&mut self.rounds);
        self.timeout.iter_mut().for_each(|timer| timer.set_paused(!self.rounds.is_empty(), Instant::now()));
        changed
    }

    /// When the oldest question or the tool itself runs out of time.
    fn deadline(&self) -> Option<Instant> {
        match self.rounds.first() {
            _ if self.end.is_some() => None,
            Some(oldest) => Some(oldest.asked_at + self.tasks.config().limits.input_timeout),
            None => self.timeout?.deadline(),
        }
    }

    fn enforce_deadlines(&mut self) {
        self.change_rounds(|rounds| rounds.retain(|open| !open.round.is_withdrawn()));
        let overdue = self.deadline().is_some_and(|deadline| deadline <= Instant::now());
        if overdue {
            self.handle.cancellation().note_timeout();
        }
        match (self.rounds.is_empty(), self.entry.timeout) {
            (true, Some(timeout)) if overdue => self.conclude(timed_out(timeout)),
            (false, _) if overdue => self.conclude(round::unanswered(&self.tasks.config().limits)),
            (false, _) if self.tasks.calls.shutdown.is_cut_off() => self.cut_short(),
            _ => {}
        }
        if overdue {
            self.ending = Ending::Timeout;
        }
    }

    fn cut_short(&mut self) {
        self.tasks.calls.shutdown.note_cut_short(&self.entry.key);
        self.conclude(super::not_run_again(super::INTERRUPTED).into());
    }

    /// Settles what the request would have been answered with, had it not become a task.
    fn conclude(&mut self, outcome: Outcome) {
        self.cancel_handler();
        self.change_rounds(Vec::clear);
        let shared = &self.tasks.calls.shared;
        let longest = shared.config.limits.max_message_bytes;
        let shaped = result::shape(shared, &self.entry, &self.request, Codec::LATEST, outcome);
        self.ending = Ending::of(&shaped);
        self.end = Some(match shaped.map(|completed| shared.outbound.bare_result(completed)) {
            Ok(result) if result.as_str().len() <= longest => End::Completed(result.into_raw()),
            Ok(_) => End::Failed(RpcError::internal(format!(
                "The task finished, but its result is longer than {longest} bytes (max_message_bytes)"
            ))),
            Err(error) => End::Failed(error),
        });
    }

    fn cancel_handler(&mut self) {
        if std::mem::take(&mut self.is_running) {
            self.handle.cancellation().set();
        }
    }
}

impl Drop for TaskRunner {
    fn drop(&mut self) {
        self.cancel_handler();
        metrics::record(&self.tasks.calls.shared, &self.entry, &self.request.caller, self.ending, self.started);
        if self.end.is_some() {
            let text = format!("the end of a task of tool {} could not be stored", quoted(&self.entry.key));
            self.tasks.config().logger.log(LogLevel::Error, &text);
        }
        if self.tasks.calls.shutdown.has_begun() && !self.handle.is_fetched() {
            self.tasks.unfetched.lock().insert(self.id.clone());
        }
        self.tasks.running.lock().remove(&self.id);
        self.tasks.calls.shutdown.note_work_ended();
    }
}

/// Waits until the handler gives up on one of its questions.
async fn withdrawal(rounds: &mut [OpenRound]) {
    std::future::poll_fn(|task| {
        let is_withdrawn = rounds.iter_mut().any(|open| open.round.poll_withdrawn(task).is_ready());
        if is_withdrawn { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
