//! The session of a client that opened with `initialize`.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::call::ClientProfile;
use crate::error::RpcError;
use crate::json::{self, Json, Members};
use crate::log::LogLevel;
use crate::model::Object;
use crate::outbox::Slot;
use crate::revision::Revision;
use crate::subscriptions::{Change, Hub, Subscription};
use crate::wire::outbound;

/// What a client says about itself is cut down past this, which keeps a session under 2 KiB.
const LONGEST_SELF_DESCRIPTION: usize = 600;

pub(crate) struct Session {
    /// The space that its request ids live in.
    pub(crate) channel: u64,
    pub(crate) revision: Revision,
    pub(crate) client: Arc<ClientProfile>,
    state: Mutex<State>,
}

struct State {
    log_level: LogLevel,
    watched: HashSet<String>,
    stream: Option<(Slot, Subscription)>,
}

impl Session {
    /// Reads the parameters of `initialize`.
    pub(crate) fn open(channel: u64, params: &Members<'_>) -> Result<Self, RpcError> {
        let requested = params.string("protocolVersion");
        let requested = requested.ok_or_else(|| RpcError::invalid_params("initialize needs a protocolVersion"))?;
        let revision = Revision::parse(&requested).filter(|known| known.is_legacy()).unwrap_or(Revision::LATEST_LEGACY);
        let described = |name, essence: fn(&Value) -> Value| {
            let whole = params.get(name).filter(|raw| raw.starts_with('{')).map(Json::compact)?;
            let short = whole.as_str().len() <= LONGEST_SELF_DESCRIPTION;
            Some(if short { whole } else { Json::from(&essence(&json::from_str(whole.as_str()).ok()?)) })
        };
        let capabilities = described("capabilities", known_capabilities).unwrap_or_else(|| Json::from(&json!({})));
        let client = Arc::new(ClientProfile { info: described("clientInfo", name_and_version), capabilities });
        let state = Mutex::new(State { log_level: LogLevel::Debug, watched: HashSet::new(), stream: None });
        Ok(Self { channel, revision, client, state })
    }

    pub(crate) fn log_level(&self) -> LogLevel {
        self.state.lock().log_level
    }

    pub(crate) fn set_log_level(&self, level: LogLevel) {
        self.state.lock().log_level = level;
    }

    /// False if the session already watches `most` other resources.
    pub(crate) fn watch(&self, uri: &str, most: usize) -> bool {
        let watched = &mut self.state.lock().watched;
        watched.contains(uri) || (watched.len() < most && watched.insert(uri.into()))
    }

    pub(crate) fn unwatch(&self, uri: &str) {
        self.state.lock().watched.remove(uri);
    }

    /// Makes `slot` the stream for messages that belong to no request, and ends any earlier one.
    pub(crate) fn attach(self: &Arc<Self>, slot: Slot, hub: &Hub) {
        let session = Arc::downgrade(self);
        let subscription = hub.subscribe(|| (), move |change| session.upgrade().iter().for_each(|s| s.tell(change)));
        let earlier = self.state.lock().stream.replace((slot, subscription));
        drop(earlier);
    }

    pub(crate) fn detach(&self) {
        let stream = self.state.lock().stream.take();
        drop(stream);
    }

    /// Sends on the session's own stream. False if none is open.
    pub(crate) fn send(&self, message: Vec<u8>) -> bool {
        self.state.lock().stream.as_ref().is_some_and(|(slot, _)| slot.send(message))
    }

    fn tell(&self, change: Change<'_>) {
        let state = self.state.lock();
        let unwatched = matches!(change, Change::ResourceUpdated(uri) if !state.watched.contains(uri));
        if let Some((slot, _)) = state.stream.as_ref().filter(|_| !unwatched) {
            slot.announce(outbound::change(change, None));
        }
    }
}

fn name_and_version(info: &Value) -> Value {
    let field = |name| info[name].as_str().unwrap_or_default().chars().take(64).collect::<String>();
    json!({"name": field("name"), "version": field("version")})
}

fn known_capabilities(declared: &Value) -> Value {
    let known = [("roots", &[][..]), ("sampling", &["context", "tools"]), ("elicitation", &["form", "url"])];
    let kept = known.into_iter().filter(|(name, _)| declared[name].is_object()).map(|(name, parts)| {
        let parts = parts.iter().filter(|part| declared[name][part].is_object());
        (name.to_owned(), parts.map(|part| ((*part).to_owned(), json!({}))).collect::<Object>().into())
    });
    kept.collect::<Object>().into()
}
