use super::*;
use crate::util::testing::{Wakes, now};

fn take_all(outbox: &Outbox) -> Vec<String> {
    std::iter::from_fn(|| now(outbox.next())?).map(|frame| String::from_utf8(frame.bytes).unwrap()).collect()
}

#[test]
fn it_ends_when_it_is_empty_and_its_last_slot_has_gone() {
    let (outbox, (wakes, waker)) = (Outbox::new(100, true), Wakes::new());
    let (first, second) = (outbox.slot(), outbox.slot());
    assert!(first.send("note".into()));
    first.reply("reply".into(), ReplyStatus::Served);
    assert_eq!(take_all(&outbox), ["note", "reply"]);
    assert!(outbox.poll_next(&mut Context::from_waker(&waker)).is_pending());
    drop(second);
    assert_eq!(wakes.count(), 1);
    assert!(matches!(now(outbox.next()), Some(None)));
}

#[test]
fn a_full_outbox_drops_progress_but_never_a_reply() {
    let outbox = Outbox::new(4, true);
    let slot = outbox.slot();
    assert!(slot.offer("first".into()));
    assert!(!slot.offer("second".into()));
    slot.reply("reply".into(), ReplyStatus::Served);
    assert_eq!(take_all(&outbox), ["first", "reply"]);
}

#[test]
fn calls_are_held_back_until_half_of_the_room_is_free() {
    let (outbox, (wakes, waker)) = (Outbox::new(8, true), Wakes::new());
    let slot = outbox.slot();
    assert!(!outbox.hold(&waker));
    (0..3).for_each(|_| assert!(slot.send("four".into())));
    assert!(outbox.hold(&waker));
    now(outbox.next());
    assert_eq!((wakes.count(), outbox.is_behind()), (0, true));
    now(outbox.next());
    assert_eq!((wakes.count(), outbox.is_behind()), (1, false));
}

#[test]
fn a_slow_reader_hears_of_each_change_once() {
    let outbox = Outbox::new(usize::MAX, true);
    let slot = outbox.slot();
    slot.send(vec![b' '; MERGE_CHANGES_FROM]);
    ["tools", "prompts", "tools"].into_iter().for_each(|change| slot.announce(change.into()));
    assert_eq!(take_all(&outbox)[1..], ["tools", "prompts"]);
}

#[test]
fn a_batch_is_sent_as_one_array_after_its_last_reply() {
    let outbox = Outbox::new(100, false);
    let batch = Batch::new(outbox.slot());
    let (first, unanswered, last) = (batch.slot(), batch.slot(), batch.slot());
    drop((batch, unanswered));
    first.reply("1".into(), ReplyStatus::Served);
    assert!(now(outbox.next()).is_none());
    last.reply("2".into(), ReplyStatus::Malformed);
    assert_eq!(take_all(&outbox), ["[1,2]"]);
}

#[test]
fn nothing_is_kept_for_a_reader_that_has_gone() {
    let outbox = Outbox::new(100, true);
    let slot = outbox.slot();
    slot.send("early".into());
    outbox.close();
    assert!(!slot.send("late".into()));
    assert!(matches!(now(outbox.next()), Some(None)));
}
