//! A policy with several listeners.

use std::cell::RefCell;
use std::io;

use nresilience::{Event, EventKind, Policy, PolicyBuilder, Verdict, resilient};
use nresilience_tests::{Dependency, exact};

thread_local! {
    static HEARD: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

fn note(listener: usize, event: &Event<'_>) {
    if let EventKind::Finished { .. } = event.kind() {
        HEARD.with_borrow_mut(|heard| heard.push(listener));
    }
}

fn listener<const N: usize>(event: &Event<'_>) {
    note(N, event);
}

/// Who heard of the end of one call, in order.
async fn hearers(policy: &Policy) -> Vec<usize> {
    Dependency::always(Verdict::OK).call(policy).await.unwrap();
    HEARD.take()
}

#[tokio::test(start_paused = true)]
async fn they_hear_in_the_order_in_which_they_were_added() {
    let policy = exact()
        .on_event(listener::<0>)
        .on_event(listener::<1>)
        .build();
    let add = |policy: Policy, number| policy.with_listener(move |event| note(number, event));
    assert_eq!(
        hearers(&(2..50).fold(policy, add)).await,
        Vec::from_iter(0..50)
    );
}

#[tokio::test(start_paused = true)]
async fn a_builder_passes_its_listeners_on_and_a_shared_control_does_not() {
    const BASE: PolicyBuilder = Policy::http().on_event(listener::<1>);
    static PLAIN: Policy = BASE.build();
    static AUDITED: Policy = BASE.on_event(listener::<2>).build();
    static SHARING: Policy = Policy::http()
        .budget_of(&AUDITED)
        .breaker_of(&AUDITED)
        .build();
    assert_eq!(hearers(&PLAIN).await, [1]);
    assert_eq!(hearers(&AUDITED).await, [1, 2]);
    assert_eq!(hearers(&SHARING).await, [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_attribute_takes_a_list() {
    #[resilient(on_event = [listener::<1>, |event| note(2, event)])]
    async fn listened() -> io::Result<()> {
        Ok(())
    }
    listened().await.unwrap();
    assert_eq!(HEARD.take(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn one_that_panics_silences_no_other() {
    fn panics(_: &Event<'_>) {
        std::panic::resume_unwind(Box::new(()));
    }
    let policy = exact().on_event(panics).on_event(listener::<1>).build();
    let policy = policy.with_listener(panics).with_listener(listener::<2>);
    assert_eq!(hearers(&policy).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_builder_takes_eight_and_says_so_at_the_ninth() {
    let full = (0..8).fold(exact(), |builder, _| builder.on_event(listener::<1>));
    assert_eq!(hearers(&full.build()).await, [1; 8]);
    let invalid = full.on_event(listener::<1>).try_build().unwrap_err();
    assert!(
        invalid
            .to_string()
            .contains("`on_event` takes at most 8 listeners"),
        "{invalid}"
    );
}
