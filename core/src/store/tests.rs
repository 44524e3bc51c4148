//! What every store must do. Those that need a Redis are run through the Python tests.

use std::sync::mpsc;

use super::*;
use crate::os::io_thread::{IoThread, block_on};
use crate::util::budget::Budget;

const HOUR: Duration = Duration::from_secs(3600);

type Member = Pin<Box<dyn Future<Output = ()> + Send>>;
type Join = Box<dyn Fn(&str, Inbox) -> Member>;

struct Subject {
    store: Arc<dyn Store>,
    join: Join,
    _first: Member,
    _folder: tempfile::TempDir,
}

fn subjects(max_bytes: usize) -> Vec<Subject> {
    let subject = |store, join: Join, _folder| {
        let _first = join("first", Arc::new(|_| ()));
        Subject { store, join, _first, _folder }
    };
    let (memory, folder) = (Arc::new(Memory::new(Budget::new(max_bytes, 0))), tempfile::tempdir().unwrap());
    vec![
        subject(memory.clone() as Arc<dyn Store>, Box::new(move |id, inbox| Box::pin(memory.join(id, inbox))), folder),
        #[cfg(feature = "sqlite")]
        {
            let (mut config, folder) = (crate::config::Config::new("desk"), tempfile::tempdir().unwrap());
            config.limits.max_stored_bytes = max_bytes;
            let file = Arc::new(Sqlite::new(
                Some(folder.path().join("state.db")),
                &config,
                Arc::new(Memory::new(Budget::new(0, 0))),
            ));
            subject(file.clone(), Box::new(move |id, inbox| Box::pin(file.join(id, inbox))), folder)
        },
    ]
}

fn done<T>(operation: impl Future<Output = Result<T, RpcError>>) -> T {
    block_on(operation).unwrap()
}

#[test]
fn a_swap_needs_the_record_as_it_stands() {
    for Subject { store, .. } in &subjects(usize::MAX) {
        assert!(done(store.swap("key", None, "1", HOUR)));
        assert!(!done(store.swap("key", None, "2", HOUR)) && !done(store.swap("key", Some("0"), "2", HOUR)));
        assert!(done(store.swap("key", Some("1"), "3", HOUR)));
        assert_eq!(done(store.get("key", None)).as_deref(), Some("3"));
        done(store.remove("key"));
        assert_eq!(done(store.get("key", None)), None);
    }
}

#[test]
fn a_read_can_set_when_a_record_expires() {
    for Subject { store, .. } in &subjects(usize::MAX) {
        assert!(done(store.swap("key", None, "1", HOUR)));
        assert_eq!(done(store.get("key", Some(Duration::ZERO))).as_deref(), Some("1"));
        assert_eq!(done(store.get("key", Some(HOUR))), None);
        assert!(done(store.swap("key", None, "2", HOUR)));
    }
}

#[test]
fn a_full_store_refuses_only_new_records_until_one_expires() {
    for Subject { store, .. } in &subjects(1) {
        assert!(done(store.swap("task:old", None, "1", HOUR)));
        assert!(block_on(store.swap("task:new", None, "1", HOUR)).is_err());
        assert!(done(store.swap("task:old", Some("1"), "2", Duration::ZERO)));
        assert_eq!(done(store.get("task:old", None)), None);
        assert!(done(store.swap("task:new", None, "1", HOUR)));
    }
}

#[test]
fn a_revision_keeps_what_was_written_meanwhile() {
    for Subject { store, .. } in &subjects(usize::MAX) {
        let add_one = |count: &mut Option<u32>| {
            // Another replica gets in between the first read and its write.
            done(store.swap("count", None, "10", HOUR));
            *count = Some(count.unwrap_or(0) + 1);
            Ok(true)
        };
        assert_eq!(done(store.revise("count", HOUR, add_one)), (Some(11), true));
    }
}

#[test]
fn a_replica_hears_messages_in_order_for_as_long_as_it_lives() {
    for Subject { store, join, .. } in &subjects(usize::MAX) {
        let (io, (inbox, heard)) = (IoThread::start().unwrap(), mpsc::channel());
        let hear = move |event: Event<'_>| {
            if let Event::Message(text) = event {
                inbox.send(text.to_owned()).unwrap();
            }
        };
        io.handle().spawn(join("a", Arc::new(hear)));
        store.listen().unwrap();
        assert!(done(store.send(None, "to all")) && !done(store.send(Some("b"), "to nobody")));
        assert!(done(store.send(Some("first"), "to another")) && done(store.send(Some("a"), "to it")));
        assert_eq!(heard.iter().take(2).collect::<Vec<_>>(), ["to all", "to it"]);
        assert!(!done(store.has_died("a")));
        drop(io);
        assert!(done(store.has_died("a")) && !done(store.send(Some("a"), "too late")));
    }
}
