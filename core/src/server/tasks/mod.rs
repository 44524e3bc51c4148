//! The tasks extension: a tool's call that outlives its request.
//!
//! The record in the store is the one truth about a task. Any replica answers for it and writes a client's
//! answers and cancellation into it. The replica that holds the call watches the record (`runner`).

mod handle;
mod record;
mod runner;
mod unstored;
mod watch;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;

use self::handle::TaskHandle;
use self::record::{End, Task};
use self::unstored::UnstoredResults;
use self::watch::Watchers;
use super::calls::{Calls, Exchange, RequestKey};
use super::cluster::{Cluster, Message};
use super::codec::inbound::{Inbound, Operation};
use super::codec::params;
use super::registry::Entry;
use crate::config::Config;
use crate::handler::{Caller, Outcome, Output, Request, Round};
use crate::protocol::jsonrpc::{self, RequestId};
use crate::protocol::{Object, RpcError, TaskSupport, meta_keys};
use crate::store::Reach;
use crate::util::budget::Budget;
use crate::util::random;
use crate::util::text::quoted;
use crate::{auth, schema};

const ORPHANED: &str = "This task ended with the replica that was running it.";
const FORGOTTEN: &str = "This task is over, but the store has lost its result.";
const INTERRUPTED: &str = "This task was still running when its server stopped.";

/// How long a request waits for a lost record to be stored again, when its task runs here and when it may run elsewhere.
const WAIT_FOR_OWN_RUNNER: Duration = Duration::from_secs(2);
const WAIT_FOR_OTHER_RUNNERS: Duration = Duration::from_millis(250);

enum Action {
    Get,
    Update(Object),
    Cancel,
}

/// Whether a call is to be a task. It fails if it has to be one and cannot.
pub(super) fn applies(support: TaskSupport, round: Option<&Round>, request: &Inbound<'_>) -> Result<bool, RpcError> {
    match support {
        TaskSupport::Never => Ok(false),
        TaskSupport::Optional => Ok(request.check_supports_tasks().is_ok()),
        TaskSupport::AfterInput => Ok(round.is_some() && request.check_supports_tasks().is_ok()),
        TaskSupport::Required => request.check_supports_tasks().map(|()| true),
    }
}

/// The tasks of one started transport.
pub(super) struct Tasks {
    calls: Arc<Calls>,
    cluster: Arc<Cluster>,
    /// The tasks that run here, by id.
    running: Mutex<HashMap<String, Arc<TaskHandle>>>,
    budget: Arc<Budget>,
    unstored: Arc<UnstoredResults>,
    /// The tasks that have ended here since a stop began, until a client has seen that.
    unfetched: Mutex<HashSet<String>>,
    pub(super) watchers: Watchers,
}

impl Tasks {
    pub(super) fn new(calls: Arc<Calls>, cluster: Arc<Cluster>) -> Arc<Self> {
        let budget = calls.shared.usage.budget("max_running_tasks", calls.config().limits.max_running_tasks, 0);
        Arc::new(Self {
            unstored: UnstoredResults::new(&calls.shared),
            calls,
            cluster,
            running: Mutex::default(),
            unfetched: Mutex::default(),
            budget,
            watchers: Watchers::default(),
        })
    }

    /// Answers a call with a task, and then runs it.
    pub(super) fn start(
        self: &Arc<Self>,
        entry: Arc<Entry>,
        request: Arc<Request>,
        round: Option<Round>,
        exchange: Exchange,
    ) -> Option<RequestKey> {
        let this = self.clone();
        self.calls.start_internal("tasks", exchange, |call| runner::run(this, entry, request, round, call))
    }

    /// Serves `tasks/get`, `tasks/update` and `tasks/cancel`.
    pub(super) fn serve(
        self: &Arc<Self>,
        request: &Inbound<'_>,
        exchange: Exchange,
        caller: &Caller,
    ) -> Option<RequestKey> {
        let (id, action) = match read_action(request) {
            Ok(read) => read,
            Err(error) => return exchange.answer(&self.calls.shared, Err(error)),
        };
        let (this, caller) = (self.clone(), caller.clone());
        self.calls
            .start_internal("tasks", exchange, async move |call| call.finish(this.operate(&id, action, &caller).await))
    }

    pub(super) fn any_run_here(&self) -> bool {
        !self.running.lock().is_empty()
    }

    pub(super) fn any_unfetched(&self) -> bool {
        !self.unfetched.lock().is_empty()
    }

    fn note_fetched(&self, id: &str) {
        // A client can read the end before the runner has seen it.
        self.running.lock().get(id).inspect(|handle| handle.note_fetched());
        self.unfetched.lock().remove(id);
    }

    /// Ends the tasks that wait for an answer, now or later, as none can come any more.
    pub(super) fn wind_down(&self) {
        self.running.lock().values().for_each(|handle| handle.wind_down());
    }

    pub(super) fn cut_short(&self) {
        self.running.lock().values().for_each(|handle| handle.stop());
    }

    fn config(&self) -> &Config {
        self.calls.config()
    }

    fn runs_here(&self, id: &str) -> bool {
        self.running.lock().contains_key(id)
    }

    /// Wakes whoever watches a task, on every replica. They look again now and then, so this may fail.
    async fn announce(&self, id: &str) {
        self.watchers.wake(id);
        let _ = self.cluster.tell(None, &Message::Task(id.into())).await;
    }

    async fn operate(&self, id: &str, action: Action, caller: &Caller) -> Result<Outcome, RpcError> {
        let unknown = || RpcError::invalid_params(format!("Unknown or expired task: {}", quoted(id)));
        let mut task = self.find_task(id, caller).await?;
        if task.is_none() && self.recall_task(id).await {
            task = self.find_task(id, caller).await?;
        }
        let task = task.ok_or_else(unknown)?;
        if task.end.is_some() || matches!(action, Action::Cancel) {
            self.note_fetched(id);
        }
        match action {
            Action::Get => return Ok(Output::Full(task.as_result(id, "complete")).into()),
            _ if task.end.is_some() => None,
            Action::Update(responses) => self.revise_task(id, |task| take_answers(task, &responses)).await?,
            Action::Cancel => self.end_task(id, End::Cancelled).await?,
        };
        Ok(().into())
    }

    /// A task as it stands. Somebody else's looks the same as one that does not exist.
    async fn find_task(&self, id: &str, caller: &Caller) -> Result<Option<Task>, RpcError> {
        if !random::could_be_id(id) {
            return Ok(None);
        }
        let store = &self.cluster.store;
        let task = store.read::<Task>(&record::key(id), None).await?;
        let Some(task) = task.filter(|task| task.owner.as_deref() == caller.subject()) else { return Ok(None) };
        if !auth::permits(caller, &task.scopes) {
            return Err(auth::insufficient_scope(&caller.identity, &task.scopes));
        }
        if task.end.is_some() || self.runs_here(id) {
            return Ok(Some(task));
        }
        if task.holder == self.cluster.id {
            return self.end_task(id, failure(FORGOTTEN)).await;
        }
        if store.has_died(&task.holder).await? {
            return self.end_task(id, failure(ORPHANED)).await;
        }
        // A store that went back to an earlier state can show as working what its holder finished long ago.
        if task.quiet_for() > self.config().limits.replica_timeout {
            self.cluster.tell(Some(&task.holder), &Message::Inquiry(id.into())).await?;
        }
        Ok(Some(task))
    }

    /// Has the runner of a running task store its record again, in case the store lost it. True if it is there now.
    async fn recall_task(&self, id: &str) -> bool {
        if self.cluster.store.reach() != Reach::Network || !random::could_be_id(id) {
            return false;
        }
        let timeout = if self.runs_here(id) { WAIT_FOR_OWN_RUNNER } else { WAIT_FOR_OTHER_RUNNERS };
        let mut watch = self.watchers.watch(id);
        self.announce(id).await;
        let restored = async {
            while let Ok(None) = self.cluster.store.get(&record::key(id), None).await {
                watch.changed().await;
            }
        };
        tokio::time::timeout(timeout, restored).await.is_ok()
    }

    pub(super) fn answer_inquiry(self: &Arc<Self>, id: String) {
        if !self.runs_here(&id) {
            let this = self.clone();
            self.calls.runtime.spawn(async move { this.end_task(&id, failure(FORGOTTEN)).await });
        }
    }

    async fn end_task(&self, id: &str, end: End) -> Result<Option<Task>, RpcError> {
        let finish = |task: &mut Task| {
            task.finish(end.clone());
            Ok(true)
        };
        self.revise_task(id, finish).await
    }

    /// Changes a task unless it has ended, and returns it as it then stands. `edit` says whether it changed.
    async fn revise_task(
        &self,
        id: &str,
        mut edit: impl FnMut(&mut Task) -> Result<bool, RpcError>,
    ) -> Result<Option<Task>, RpcError> {
        self.revise_task_record(id, |task| task.as_mut().filter(|task| task.end.is_none()).map_or(Ok(false), &mut edit))
            .await
    }

    async fn revise_task_record(
        &self,
        id: &str,
        mut edit: impl FnMut(&mut Option<Task>) -> Result<bool, RpcError>,
    ) -> Result<Option<Task>, RpcError> {
        let ttl = self.config().limits.task_ttl;
        let edit_and_touch = |task: &mut Option<Task>| {
            let changed = edit(task)?;
            task.iter_mut().filter(|_| changed).for_each(|task| task.touch(ttl));
            Ok(changed)
        };
        let (task, written) = self.cluster.store.revise(&record::key(id), ttl, edit_and_touch).await?;
        if written {
            self.announce(id).await;
        }
        Ok(task)
    }

    /// Those of `ids` that the caller can see.
    pub(super) async fn known_tasks(
        &self,
        ids: IndexSet<String>,
        caller: &Caller,
    ) -> Result<IndexSet<String>, RpcError> {
        let mut known = IndexSet::new();
        for id in ids {
            // Asking the other replicas would cost a wait for each id that is unknown.
            if self.runs_here(&id) {
                self.recall_task(&id).await;
            }
            if self.find_task(&id, caller).await?.is_some() {
                known.insert(id);
            }
        }
        Ok(known)
    }

    /// Gives `offer` a notification of the task as it is now, and after each change up to its end. A client
    /// that is behind, for whom `offer` returns false, skips to the latest state.
    pub(super) async fn follow_task(
        &self,
        id: &str,
        caller: &Caller,
        subscription: &RequestId,
        offer: impl Fn(Vec<u8>) -> bool,
    ) {
        let mut watch = self.watchers.watch(id);
        let mut told: Option<Task> = None;
        while told.as_ref().is_none_or(|task| task.end.is_none()) {
            if let Ok(Some(task)) = self.find_task(id, caller).await
                && told.as_ref().is_none_or(|told| !task.looks_like(told))
            {
                let notification = jsonrpc::call(None, "notifications/tasks", |params| {
                    task.describe(id, params);
                    params.object("_meta", |meta| meta.raw(meta_keys::SUBSCRIPTION_ID, subscription.as_json()));
                });
                if offer(notification) {
                    told = Some(task);
                }
            }
            // A replica that dies announces nothing.
            let _ = tokio::time::timeout(self.config().limits.replica_timeout / 2, watch.changed()).await;
        }
    }
}

fn failure(cause: &str) -> End {
    End::Failed(not_run_again(cause))
}

fn not_run_again(cause: &str) -> RpcError {
    RpcError::internal(format!("{cause} It may have had effects, and was not run again."))
}

fn read_action(request: &Inbound<'_>) -> Result<(String, Action), RpcError> {
    request.check_supports_tasks()?;
    let id = params::required_string(&request.params, "taskId")?;
    let action = match request.operation {
        Operation::GetTask => Action::Get,
        Operation::CancelTask => Action::Cancel,
        _ => {
            let missing = || RpcError::invalid_params(r#"params needs "inputResponses", an object"#);
            Action::Update(params::read("inputResponses", request.params.given("inputResponses").ok_or_else(missing)?)?)
        }
    };
    Ok((id, action))
}

/// Answers to questions that are not open are ignored. One that does not fit is refused, and can be given again.
fn take_answers(task: &mut Task, responses: &Object) -> Result<bool, RpcError> {
    let mut changed = false;
    for (key, answer) in responses {
        let Some(question) = task.questions.shift_remove(key) else { continue };
        let mut answer = answer.clone();
        schema::check_answer(&question, &mut answer).map_err(|why| {
            RpcError::invalid_params(format!("The answer to {} does not fit the question: {why}", quoted(key)))
        })?;
        task.answers.insert(key.clone(), answer);
        changed = true;
    }
    Ok(changed)
}
