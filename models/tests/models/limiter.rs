//! The permits that a rate limiter sets aside, and the races of a queue.

use std::sync::Arc;
use std::time::Duration;

use nresilience::{Limiter, Policy, drain};
use tokio::sync::oneshot;

use crate::{Task, model, race, succeed};

/// Whether it was granted. The permit is returned at once.
fn take(limiter: Arc<Limiter>, weight: u32) -> Task<bool> {
    Task::start(async move { limiter.weight(weight).acquire().await.is_ok() })
}

/// Holds a permit until the sender is dropped and the task is resumed.
fn hold(limiter: Arc<Limiter>) -> (Task<bool>, oneshot::Sender<()>) {
    let (release, released) = oneshot::channel();
    let task = Task::start(async move {
        let permit = limiter.acquire().await;
        released.await.unwrap_err();
        permit.is_ok()
    });
    (task, release)
}

fn granted(limiter: &Arc<Limiter>, weight: u32) -> u32 {
    let granted = take(limiter.clone(), weight).resume() == Some(&true);
    weight * u32::from(granted)
}

#[test]
fn permits_set_aside_are_granted_once_and_all_counted() {
    const BURST: u32 = 2048;
    model(|| {
        let limiter = Arc::new(Limiter::per_second(1).burst(BURST));
        // Of the four that remain, two are set aside.
        assert_eq!(granted(&limiter, BURST - 4), BURST - 4);
        let (left, right) = race(
            &limiter,
            |limiter| granted(&limiter, 1) + granted(&limiter, 1),
            |limiter| granted(&limiter, 3) + granted(&limiter, 1),
        );
        assert!((3..=4).contains(&(left + right)), "{left} and {right}");
        assert_eq!(limiter.in_use(), BURST - 4 + left + right);
    });
}

#[test]
fn a_permit_that_returns_wakes_a_caller_that_is_just_joining() {
    model(|| {
        let limiter = Arc::new(Limiter::concurrency(1).queue(1));
        let holder = hold(limiter.clone());
        let returning = std::spawn(move || drop(holder));
        let mut waiter = take(limiter.clone(), 1);
        returning.join().unwrap();
        assert_eq!(waiter.resume(), Some(&true));
        assert_eq!((limiter.in_use(), limiter.queued()), (0, 0));
    });
}

#[test]
fn the_last_place_in_a_queue_goes_to_one_caller() {
    model(|| {
        let limiter = Arc::new(Limiter::concurrency(1).queue(1));
        let holder = hold(limiter.clone());
        let join = |limiter| take(limiter, 1);
        let (mut left, mut right) = race(&limiter, join, join);
        assert_eq!(limiter.queued(), 1);
        drop(holder);
        let mut ends = [left.resume(), right.resume()];
        ends.sort();
        assert_eq!(ends, [Some(&false), Some(&true)]);
    });
}

#[test]
fn a_caller_that_leaves_the_queue_does_not_take_the_wake_up_with_it() {
    model(|| {
        let limiter = Arc::new(Limiter::concurrency(1).queue(2));
        let holder = hold(limiter.clone());
        let (leaver, mut waiter) = (take(limiter.clone(), 1), take(limiter.clone(), 1));
        let returning = std::spawn(move || drop(holder));
        drop(leaver);
        waiter.resume();
        returning.join().unwrap();
        assert_eq!(waiter.resume(), Some(&true));
        assert_eq!((limiter.in_use(), limiter.queued()), (0, 0));
    });
}

#[test]
fn a_newcomer_cannot_take_the_permit_that_returns_to_a_waiter() {
    model(|| {
        let limiter = Arc::new(Limiter::concurrency(1).queue(1));
        let holder = hold(limiter.clone());
        let mut waiter = take(limiter.clone(), 1);
        let returning = std::spawn(move || drop(holder));
        assert_eq!(take(limiter.clone(), 1).resume(), Some(&false));
        returning.join().unwrap();
        assert_eq!(waiter.resume(), Some(&true));
    });
}

#[test]
fn callers_that_name_two_limiters_in_opposite_orders_are_both_served() {
    static POLICY: Policy = Policy::builder().attempts(1).no_budget().build();
    fn both(limiters: Arc<[Limiter; 2]>, order: [usize; 2]) -> Task<bool> {
        Task::start(async move {
            let claims = order.map(|index| &limiters[index]);
            POLICY.run(succeed).limit(claims).await.is_ok()
        })
    }
    model(|| {
        let limiters = Arc::new([(); 2].map(|()| Limiter::concurrency(1).queue(2)));
        let (mut left, mut right) = race(
            &limiters,
            |limiters| both(limiters, [0, 1]),
            |limiters| both(limiters, [1, 0]),
        );
        // The clock stands still, so neither is freed by a turn that lapses.
        left.resume();
        right.resume();
        assert_eq!([left.resume(), right.resume()], [Some(&true); 2]);
        for limiter in &*limiters {
            assert_eq!((limiter.in_use(), limiter.queued()), (0, 0));
        }
    });
}

#[test]
fn a_caller_that_is_just_joining_hears_of_a_drain() {
    model(|| {
        let limiter = Arc::new(Limiter::concurrency(1).queue(1));
        let _holder = hold(limiter.clone());
        let ((), mut waiter) = race(
            &limiter,
            |_| drain(Duration::ZERO),
            |limiter| take(limiter, 1),
        );
        assert_eq!((waiter.resume(), limiter.queued()), (Some(&false), 0));
    });
}

#[test]
fn a_lower_limit_reaches_a_heavy_caller_that_is_just_joining() {
    model(|| {
        let limiter = Arc::new(Limiter::concurrency(3).queue(1));
        let _holder = hold(limiter.clone());
        let lowered = limiter.clone();
        let lowering = std::spawn(move || lowered.set_limit(2).unwrap());
        let mut waiter = take(limiter.clone(), 3);
        lowering.join().unwrap();
        assert_eq!(waiter.resume(), Some(&false));
        assert_eq!((limiter.in_use(), limiter.queued()), (1, 0));
    });
}

#[test]
fn a_key_that_is_new_as_the_limit_changes_gets_the_new_limit() {
    model(|| {
        let limiter = Arc::new(Limiter::concurrency(1).per_key());
        race(
            &limiter,
            |limiter| {
                drop(Task::start(async move {
                    limiter.weight(1).key(7).acquire().await.is_ok()
                }))
            },
            |limiter| limiter.set_limit(2).unwrap(),
        );
        assert_eq!((limiter.keys(), limiter.status_of(7).limit()), (Some(1), 2));
    });
}
