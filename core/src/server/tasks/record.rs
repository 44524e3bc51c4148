//! A task as it is stored, and as a client sees it. The stored form is documented in docs/store-format.md.

use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::protocol::{InputRequest, Object, RpcError};
use crate::store;
use crate::util::json::{Json, ObjectWriter};

/// A task that has just begun is often nearly done, and an old one seldom is.
const POLL_INTERVAL_MS: std::ops::RangeInclusive<u64> = 100..=5000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Task {
    /// The subject of the principal that it belongs to.
    pub(super) owner: Option<String>,
    /// What its tool needs of a caller.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) scopes: Vec<String>,
    /// The replica that runs it.
    pub(super) holder: String,
    created_at: u64,
    updated_at: u64,
    pub(super) expires_at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<String>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(super) questions: IndexMap<String, InputRequest>,
    /// Answers that the holder has not taken yet.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub(super) answers: Object,
    /// Once set, nothing in the record changes again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) end: Option<End>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum End {
    Completed(Box<RawValue>),
    Failed(RpcError),
    Cancelled,
}

pub(super) fn key(id: &str) -> String {
    format!("task:{id}")
}

impl Task {
    pub(super) fn new(owner: Option<&str>, scopes: &[String], holder: &str, ttl: Duration) -> Self {
        let now = store::now();
        Self {
            owner: owner.map(String::from),
            scopes: scopes.into(),
            holder: holder.into(),
            created_at: now,
            updated_at: now,
            expires_at: now + ttl.as_millis() as u64,
            message: None,
            questions: IndexMap::new(),
            answers: Object::new(),
            end: None,
        }
    }

    /// Notes that the record is written now. The clocks of replicas differ, but a task's times never go back.
    pub(super) fn touch(&mut self, ttl: Duration) {
        self.updated_at = store::now().max(self.updated_at);
        self.expires_at = self.updated_at + ttl.as_millis() as u64;
    }

    pub(super) fn quiet_for(&self) -> Duration {
        Duration::from_millis(store::now().saturating_sub(self.updated_at))
    }

    pub(super) fn finish(&mut self, end: End) {
        self.message = if let End::Failed(error) = &end { Some(error.message.clone()) } else { None };
        (self.questions, self.answers, self.end) = (IndexMap::new(), Object::new(), Some(end));
    }

    /// The members that `tasks/get`, `notifications/tasks` and the result that creates a task all have.
    pub(super) fn describe(&self, id: &str, task: &mut ObjectWriter<'_>) {
        let time = |millis| humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_millis(millis));
        let status = match &self.end {
            None if self.questions.is_empty() => "working",
            None => "input_required",
            Some(End::Completed(_)) => "completed",
            Some(End::Failed(_)) => "failed",
            Some(End::Cancelled) => "cancelled",
        };
        task.value("taskId", id);
        task.value("status", status);
        if let Some(message) = &self.message {
            task.value("statusMessage", message);
        }
        task.value("createdAt", &time(self.created_at).to_string());
        task.value("lastUpdatedAt", &time(self.updated_at).to_string());
        task.value("ttlMs", &self.expires_at.saturating_sub(self.created_at));
        match &self.end {
            Some(End::Completed(result)) => task.raw("result", result.get()),
            Some(End::Failed(error)) => task.value("error", error),
            Some(End::Cancelled) => {}
            None => {
                let tenth_of_age = store::now().saturating_sub(self.created_at) / 10;
                task.value("pollIntervalMs", &tenth_of_age.clamp(*POLL_INTERVAL_MS.start(), *POLL_INTERVAL_MS.end()));
                if !self.questions.is_empty() {
                    task.value("inputRequests", &self.questions);
                }
            }
        }
    }

    pub(super) fn as_result(&self, id: &str, result_type: &str) -> Json {
        Json::object(|result| {
            result.value("resultType", result_type);
            self.describe(id, result);
        })
    }

    /// Whether a client that has seen `earlier` has nothing to learn from this.
    pub(super) fn looks_like(&self, earlier: &Self) -> bool {
        let shown = |task: &Self| (task.end.is_some(), task.expires_at);
        shown(self) == shown(earlier) && self.message == earlier.message && self.questions == earlier.questions
    }
}
