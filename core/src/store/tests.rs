use parking_lot::Mutex;

use super::*;
use crate::util::testing;

const HOUR: Duration = Duration::from_secs(3600);

fn done<T>(operation: impl Future<Output = Result<T, RpcError>>) -> T {
    testing::now(operation).unwrap().unwrap()
}

#[test]
fn a_swap_needs_the_record_as_it_stands() {
    let store = Memory::new(usize::MAX);
    assert!(done(store.swap("key", None, "1", HOUR)));
    assert!(!done(store.swap("key", None, "2", HOUR)) && !done(store.swap("key", Some("0"), "2", HOUR)));
    assert!(done(store.swap("key", Some("1"), "3", HOUR)));
    assert_eq!(done(store.get("key", None)).as_deref(), Some("3"));
}

#[test]
fn a_full_store_refuses_only_new_records_until_one_expires() {
    let store = Memory::new(1);
    assert!(done(store.swap("old", None, "1", HOUR)));
    assert!(testing::now(store.swap("new", None, "1", HOUR)).unwrap().is_err());
    assert!(done(store.swap("old", Some("1"), "2", Duration::ZERO)));
    assert_eq!(done(store.get("old", None)), None);
    assert!(done(store.swap("new", None, "1", HOUR)));
}

#[test]
fn a_revision_keeps_what_was_written_meanwhile() {
    let store: Arc<dyn Store> = Arc::new(Memory::new(usize::MAX));
    let add_one = |count: &mut Option<u32>| {
        // Another replica gets in between the first read and its write.
        done(store.swap("count", None, "10", HOUR));
        *count = Some(count.unwrap_or(0) + 1);
        Ok(true)
    };
    assert_eq!(done(store.revise("count", HOUR, add_one)), (Some(11), true));
}

#[test]
fn a_replica_hears_messages_for_as_long_as_it_lives() {
    let (store, heard) = (Arc::new(Memory::new(0)), Arc::new(Mutex::new(Vec::new())));
    let inbox = heard.clone();
    let hear = move |event: Event<'_>| {
        if let Event::Message(text) = event {
            inbox.lock().push(text.to_owned());
        }
    };
    let member = store.join("a", Arc::new(hear));
    assert!(done(store.send(None, "to all")) && !done(store.send(Some("b"), "to another")));
    assert!(!done(store.has_died("a")));
    drop(member);
    assert!(done(store.has_died("a")) && !done(store.send(Some("a"), "too late")));
    assert_eq!(*heard.lock(), ["to all"]);
}
