//! The store on Redis or Valkey. Its keys and channels are a promise to users: see docs/store-format.md.

mod connections;
mod messages;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use redis::aio::PubSubSink;
use redis::{Client, Cmd, ErrorKind, FromRedisValue, RedisError, cmd};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use self::connections::{Commands, Connections};
use super::{Bus, Event, Inbox, PAUSE_BEFORE_RETRY, Pending, Reach, Records, new_secret};
use crate::config::{Config, RedisUrl};
use crate::protocol::RpcError;
use crate::util::log::{LogLevel, Logger};

/// Part of every key and channel. It changes when an older server could misread what is stored.
const FORMAT: &str = "v1";
/// How long Redis may take to connect or to answer before it counts as down.
const TIMEOUT: Duration = Duration::from_secs(2);
const BEATS_PER_LEASE: u32 = 5;
const NOT_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// No record is empty, so the empty string stands for none.
const SWAP: &str = "if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end \
                    redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) return 1";

pub(crate) struct Redis {
    url: RedisUrl,
    /// What every key starts with.
    namespace: String,
    replica: String,
    lease: Duration,
    runtime: Handle,
    logger: Logger,
    state: Mutex<State>,
    /// Long messages go one at a time, so that none uses up its [`TIMEOUT`] behind the others.
    sending_long_message: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Absent while Redis is out of reach.
    connection: Option<Connected>,
    /// The first and the latest of an unbroken run of this replica's heartbeats.
    beats: Option<(Instant, Instant)>,
    /// What was last logged, so that an outage takes one line.
    complaint: Option<String>,
}

struct Connected {
    keys: Commands,
    publisher: Commands,
    broken: Arc<Notify>,
}

impl Redis {
    pub(crate) fn new(url: &RedisUrl, config: &Config, replica: &str, runtime: Handle) -> Self {
        Self {
            url: url.clone(),
            namespace: format!("{}:{FORMAT}:{}:", url.prefix, utf8_percent_encode(&config.name, NOT_IN_NAMES)),
            replica: replica.into(),
            lease: config.limits.replica_timeout,
            runtime,
            logger: config.logger.clone(),
            state: Mutex::default(),
            sending_long_message: tokio::sync::Mutex::default(),
        }
    }

    /// Keeps the replica connected and alive. `tried` is dropped when the first attempt has ended either way.
    pub(crate) async fn join(self: Arc<Self>, inbox: Inbox, needs_secret: bool, tried: oneshot::Sender<()>) {
        let mut member = Member { redis: &self, inbox, secret: needs_secret.then(new_secret), tried: Some(tried) };
        loop {
            let Err(why) = member.stay_connected().await;
            self.state.lock().lose_link();
            self.complain(format!("is out of reach, so what needs it fails until it is back: {why}"));
            member.tried = None;
            tokio::time::sleep(PAUSE_BEFORE_RETRY).await;
        }
    }

    fn key(&self, key: &str) -> String {
        format!("{}{key}", self.namespace)
    }

    fn lease_key(&self, replica: &str) -> String {
        self.key(&format!("replica:{replica}"))
    }

    fn log(&self, level: LogLevel, text: &str) {
        let hosts: Vec<_> = self.url.hosts.iter().map(|host| host.get_connection_info().addr().to_string()).collect();
        self.logger.log(level, &format!("Redis at {} {text}", hosts.join(", ")));
    }

    fn complain(&self, text: String) {
        if self.state.lock().complaint.replace(text.clone()).as_ref() != Some(&text) {
            self.log(LogLevel::Warning, &text);
        }
    }

    async fn run<T: FromRedisValue + Send + 'static>(&self, command: Cmd) -> Result<T, RpcError> {
        self.run_on(|connected| &connected.keys, command).await
    }

    async fn run_on<T: FromRedisValue + Send + 'static>(
        &self,
        choose: fn(&Connected) -> &Commands,
        command: Cmd,
    ) -> Result<T, RpcError> {
        let down = || RpcError::internal("The server cannot reach its store (Redis); try again shortly");
        let chosen = self.state.lock().connection.as_ref().map(|it| (choose(it).clone(), it.broken.clone()));
        let (mut commands, broken) = chosen.ok_or_else(down)?;
        // The client's timers need the runtime, and the caller may be on a host's thread.
        let reply = self.runtime.spawn(async move {
            let reply = commands.run(&command).await;
            if reply.as_ref().is_err_and(breaks_connection) {
                broken.notify_one();
            }
            reply
        });
        reply.await.map_err(|_| down())?.map_err(|error| {
            if breaks_connection(&error) {
                return down();
            }
            self.complain(format!("refused a command: {}", describe(&error)));
            RpcError::internal(format!("The server's store (Redis) refused a command: {}", describe(&error)))
        })
    }
}

impl State {
    fn lose_link(&mut self) {
        (self.connection, self.beats) = (None, None);
    }
}

/// The part of a replica that connects, listens and beats.
struct Member<'a> {
    redis: &'a Redis,
    inbox: Inbox,
    /// What to store if Redis has no secret: the last one seen, so that it outlives a Redis that lost its data.
    secret: Option<String>,
    tried: Option<oneshot::Sender<()>>,
}

impl Member<'_> {
    /// Ends only with the reason why the connection failed.
    async fn stay_connected(&mut self) -> Result<Infallible, String> {
        let redis = self.redis;
        let Connections { keys: mut commands, publisher, subscriber } = self.connect().await?;
        let (mut subscriber, mut messages) = subscriber.split();
        in_time(self.beat(&mut commands, &mut subscriber)).await?;
        let broken = Arc::new(Notify::new());
        redis.state.lock().connection = Some(Connected { keys: commands.clone(), publisher, broken: broken.clone() });
        if self.tried.take().is_none() {
            redis.state.lock().complaint = None;
            redis.log(LogLevel::Warning, "is in reach again");
            (self.inbox)(Event::Reconnected);
        }
        let inbox = self.inbox.clone();
        let listen = async {
            while let Some(published) = messages.next().await {
                inbox(redis.read_message(&published).await.as_deref().map_or(Event::Reconnected, Event::Message));
            }
        };
        let beat = async {
            loop {
                tokio::time::sleep(redis.lease / BEATS_PER_LEASE).await;
                in_time(self.beat(&mut commands, &mut subscriber)).await?;
            }
        };
        tokio::select! {
            () = listen => Err("it closed the connection".into()),
            () = broken.notified() => Err("a command failed or was not answered".into()),
            failure = beat => failure,
        }
    }

    /// Tries each host in turn.
    async fn connect(&self) -> Result<Connections, String> {
        let mut failure = String::new();
        for host in &self.redis.url.hosts {
            match in_time(self.connect_through(host)).await {
                Ok(connections) => return Ok(connections),
                Err(why) => failure = why,
            }
        }
        Err(failure)
    }

    async fn connect_through(&self, host: &Client) -> Result<Connections, RedisError> {
        let redis = self.redis;
        let mut connections = connections::connect(&redis.url, host).await?;
        for channel in [redis.channels(None), redis.channels(Some(&redis.replica))].concat() {
            connections.subscriber.subscribe(channel).await?;
        }
        Ok(connections)
    }

    /// Checks both connections, agrees on the secret, and renews the lease.
    async fn beat(&mut self, commands: &mut Commands, subscriber: &mut PubSubSink) -> Result<(), RedisError> {
        let redis = self.redis;
        subscriber.ping::<redis::Value>().await?;
        if let Some(secret) = &mut self.secret {
            let key = redis.key("secret");
            let mut stored: Option<String> = commands.run(&Cmd::get(&key)).await?;
            if stored.is_none() {
                commands.run::<()>(&Cmd::set_nx(&key, &*secret)).await?;
                stored = commands.run(&Cmd::get(&key)).await?;
            }
            *secret = stored.unwrap_or_else(|| secret.clone());
            (self.inbox)(Event::Secret(secret));
        }
        let (key, lease) = (redis.lease_key(&redis.replica), millis(redis.lease));
        let is_renewed = match commands.run::<()>(cmd("SET").arg(&key).arg(1).arg("PX").arg(lease)).await {
            // A Redis that is full can still be read, and can make a key last longer.
            Err(error) if error.code() == Some("OOM") => {
                redis.complain(format!("refused a command: {}", describe(&error)));
                commands.run(cmd("PEXPIRE").arg(&key).arg(lease)).await?
            }
            set => set.map(|()| true)?,
        };
        if is_renewed {
            let (mut state, now) = (redis.state.lock(), Instant::now());
            let unbroken = state.beats.filter(|(_, latest)| now - *latest < redis.lease / 2);
            state.beats = Some((unbroken.map_or(now, |(first, _)| first), now));
        }
        Ok(())
    }
}

impl Records for Redis {
    fn get<'a>(&'a self, key: &'a str, renew: Option<Duration>) -> Pending<'a, Option<String>> {
        Box::pin(self.run(match renew {
            Some(ttl) => Cmd::get_ex(self.key(key), redis::Expiry::PX(millis(ttl))),
            None => Cmd::get(self.key(key)),
        }))
    }

    fn swap<'a>(&'a self, key: &'a str, old: Option<&'a str>, new: &'a str, ttl: Duration) -> Pending<'a, bool> {
        let mut command = cmd("EVAL");
        command.arg(SWAP).arg(1).arg(self.key(key)).arg(old.unwrap_or_default()).arg(new).arg(millis(ttl));
        Box::pin(self.run(command))
    }

    fn remove<'a>(&'a self, key: &'a str) -> Pending<'a, ()> {
        Box::pin(self.run(Cmd::del(self.key(key))))
    }
}

impl Bus for Redis {
    fn reach(&self) -> Reach {
        Reach::Network
    }

    fn send<'a>(&'a self, to: Option<&'a str>, message: &'a str) -> Pending<'a, bool> {
        Box::pin(self.send_message(to, message))
    }

    fn has_died<'a>(&'a self, replica: &'a str) -> Pending<'a, bool> {
        Box::pin(async move {
            let leased: bool = self.run(Cmd::exists(self.lease_key(replica))).await?;
            // An outage lapses every lease. Only a replica that could beat all along knows that others could too.
            let steady = |(first, latest): (Instant, Instant)| {
                first.elapsed() >= self.lease && latest.elapsed() < self.lease / 2
            };
            Ok(!leased && self.state.lock().beats.is_some_and(steady))
        })
    }
}

fn millis(duration: Duration) -> u64 {
    (duration.as_millis() as u64).max(1)
}

async fn in_time<T>(work: impl Future<Output = Result<T, RedisError>>) -> Result<T, String> {
    let done = tokio::time::timeout(TIMEOUT, work).await;
    done.map_err(|_| format!("no answer within {} s", TIMEOUT.as_secs()))?.map_err(|error| describe(&error))
}

/// Whether a new connection is the cure. After a failover the old primary is read-only.
fn breaks_connection(error: &RedisError) -> bool {
    error.is_io_error()
        || error.is_unrecoverable_error()
        || matches!(error.code(), Some("READONLY" | "LOADING" | "CLUSTERDOWN"))
}

/// Redis repeats the arguments of a command that it does not know, a password too, so its own text is left out.
fn describe(error: &RedisError) -> String {
    match error.code() {
        _ if error.is_io_error() => error.to_string(),
        _ if error.kind() == ErrorKind::AuthenticationFailed => "it did not accept the user or the password".into(),
        Some("NOAUTH") => "it needs a password".into(),
        Some("NOPERM") => "its ACL forbids a command, a key or a channel that Ferrule needs".into(),
        Some("MOVED") => "it is a cluster, so the URL must start with redis+cluster:// or rediss+cluster://".into(),
        Some("OOM") => "it is full (maxmemory)".into(),
        Some(code) => format!("it answered {code}"),
        None => error.category().into(),
    }
}
