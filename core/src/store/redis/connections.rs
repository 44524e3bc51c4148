//! Connects to one Redis, to the primary that sentinels name, or to a cluster.

use redis::aio::{MultiplexedConnection, PubSub};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionAddr, FromRedisValue, RedisError, TlsMode};

use super::TIMEOUT;
use crate::config::{RedisUrl, Topology};

/// Enough for a cluster's client to follow a key that has moved. Longer faults are met by connecting again.
const CLUSTER_RETRIES: u32 = 3;
const CLUSTER_RETRY_WAITS_MS: (u64, u64) = (10, 100);

#[derive(Clone)]
pub(super) enum Commands {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Commands {
    pub(super) async fn run<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, RedisError> {
        match self {
            Self::Node(connection) => command.query_async(connection).await,
            Self::Cluster(connection) => command.query_async(connection).await,
        }
    }
}

pub(super) struct Connections {
    pub(super) keys: Commands,
    /// Always to one node, which keeps a replica's messages in order.
    pub(super) publisher: Commands,
    pub(super) subscriber: PubSub,
}

/// Connects through one of the URL's hosts.
pub(super) async fn connect(url: &RedisUrl, host: &Client) -> Result<Connections, RedisError> {
    let node = match &url.topology {
        Topology::Sentinel { service, user, password } => find_primary(url, host, service, user, password).await?,
        Topology::Single | Topology::Cluster => host.clone(),
    };
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(Some(TIMEOUT));
    let publisher = Commands::Node(node.get_multiplexed_async_connection_with_config(&config).await?);
    let keys = match url.topology {
        Topology::Cluster => Commands::Cluster(join_cluster(url, host).await?),
        Topology::Single | Topology::Sentinel { .. } => publisher.clone(),
    };
    Ok(Connections { keys, publisher, subscriber: node.get_async_pubsub().await? })
}

async fn join_cluster(url: &RedisUrl, host: &Client) -> Result<ClusterConnection, RedisError> {
    let info = host.get_connection_info();
    let mut builder = ClusterClient::builder([info.clone()])
        .tcp_settings(info.tcp_settings().clone())
        .connection_timeout(TIMEOUT / 2)
        .response_timeout(TIMEOUT)
        .retries(CLUSTER_RETRIES)
        .min_retry_wait(CLUSTER_RETRY_WAITS_MS.0)
        .max_retry_wait(CLUSTER_RETRY_WAITS_MS.1);
    if let Some(certificates) = &url.certificates {
        builder = builder.certs(certificates.clone());
    }
    builder.build()?.get_async_connection().await
}

async fn find_primary(
    url: &RedisUrl,
    sentinel: &Client,
    service: &str,
    user: &Option<String>,
    password: &Option<String>,
) -> Result<Client, RedisError> {
    let info = sentinel.get_connection_info();
    let primary = info.redis_settings();
    let mut builder = SentinelClientBuilder::new([info.addr().clone()], service, SentinelServerType::Master)?
        .set_client_to_redis_db(primary.db())
        .set_client_to_redis_tcp_settings(info.tcp_settings().clone());
    if let Some(user) = primary.username() {
        builder = builder.set_client_to_redis_username(user);
    }
    if let Some(password) = primary.password() {
        builder = builder.set_client_to_redis_password(password);
    }
    if let Some(user) = user {
        builder = builder.set_client_to_sentinel_username(user);
    }
    if let Some(password) = password {
        builder = builder.set_client_to_sentinel_password(password);
    }
    if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
        builder = builder.set_client_to_redis_tls_mode(TlsMode::Secure);
    }
    if let Some(certificates) = &url.certificates {
        builder = builder.set_client_to_redis_certificates(certificates.clone());
    }
    builder.build()?.async_get_client().await
}
