//! `Policy::failover`.

use futures_util::FutureExt;
use futures_util::future::join_all;
use nresilience::StopReason::*;
use nresilience::{
    BreakerState, Budget, ErrorKind, Failure, Hedge, OnRejection, Policy, Safeguard, Verdict,
};
use nresilience_tests::{Dependency, Said, Step, after, exact, hang, ms, opens_after, secs, timed};
use tokio::time::sleep;

use crate::ending;

const DOWN: Verdict = Verdict::TRANSIENT;
const UP: Verdict = Verdict::OK;
const FIXED: Budget = Budget::new().fraction(1e-9).min_per_second(0.0).burst(10);

struct Replicas<const N: usize>([Dependency; N]);

impl<const N: usize> Replicas<N> {
    fn always(steps: [impl Into<Step>; N]) -> Self {
        Self(steps.map(Dependency::always))
    }

    /// Gives the replica that answered.
    async fn call(&self, policy: &Policy) -> Result<usize, Failure<Said>> {
        let ask = |index: usize| async move { self.0[index].request().await.map(|_| index) };
        policy.failover(0..N, ask).await
    }

    fn arrivals(&self) -> [Vec<u64>; N] {
        self.0.each_ref().map(Dependency::arrivals)
    }
}

fn tokens(policy: &Policy) -> u32 {
    policy.status().budget_tokens().unwrap().round() as u32
}

#[tokio::test(start_paused = true)]
async fn each_retry_goes_to_the_next_and_only_a_second_round_backs_off() {
    let (policy, replicas) = (
        exact().attempts(5).budget(FIXED).build(),
        Replicas::always([DOWN; 3]),
    );
    assert_eq!(
        ending(replicas.call(&policy).await),
        (AttemptsExhausted, None, 5)
    );
    assert_eq!(replicas.arrivals(), [vec![0, 400], vec![0, 1200], vec![0]]);
    assert_eq!(tokens(&policy), 6);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_error_and_unrepeatable_work_go_nowhere_else() {
    let replicas = Replicas::always([Verdict::PERMANENT, UP]);
    assert_eq!(
        ending(replicas.call(&exact().build()).await),
        (Permanent, None, 1)
    );
    let policy = exact().repeatable_if_unsent().build();
    let replicas = Replicas::always([DOWN.not_carried_out(), DOWN, UP]);
    let guarded = (AttemptsExhausted, Some(Safeguard::NotRepeatable), 2);
    assert_eq!(ending(replicas.call(&policy).await), guarded);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_is_down_is_skipped_for_nothing_and_used_again_when_it_is_back() {
    let policy = exact()
        .attempts(1)
        .budget(FIXED)
        .breaker(opens_after(1))
        .build();
    let replicas = Replicas([Dependency::new([DOWN, UP]), Dependency::always(UP)]);
    assert!(replicas.call(&policy).await.is_err());
    assert_eq!(
        policy.status_of(&0_usize).unwrap().breaker(),
        Some(BreakerState::Open)
    );
    let (answered, took) = timed(replicas.call(&policy)).await;
    assert_eq!((answered.unwrap(), took, tokens(&policy)), (1, ms(0), 10));
    sleep(secs(1)).await;
    assert_eq!(replicas.call(&policy).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn targets_have_breakers_unless_the_policy_turns_them_off() {
    for (policy, state) in [
        (exact(), Some(BreakerState::Open)),
        (exact().no_breaker(), None),
    ] {
        let (policy, replicas) = (
            policy.build(),
            Replicas::always([after(50, DOWN), UP.into()]),
        );
        for _ in 0..22 {
            assert_eq!(replicas.call(&policy).await.unwrap(), 1);
        }
        assert_eq!(policy.status_of(&0_usize).unwrap().breaker(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn with_every_target_down_the_call_is_rejected_or_waits() {
    let builder = exact().attempts(2).breaker(opens_after(1));
    let recovering = || Replicas([Dependency::always(DOWN), Dependency::new([DOWN, UP])]);
    let (policy, replicas) = (builder.build(), recovering());
    assert!(replicas.call(&policy).await.is_err());
    let failure = replicas.call(&policy).await.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.retry_after()),
        (DependencyUnavailable, Some(ms(900)))
    );

    let (policy, replicas) = (
        builder.on_rejection(OnRejection::Wait).build(),
        recovering(),
    );
    assert!(replicas.call(&policy).await.is_err());
    assert_eq!(replicas.call(&policy).await.unwrap(), 1);
    assert_eq!(replicas.arrivals(), [vec![0, 1000], vec![0, 1000]]);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_holds_only_its_own_target() {
    let throttle = |seconds| Verdict::throttled().after(secs(seconds));
    let policy = exact().attempts(4).max_pushback(secs(5)).build();
    let replicas = Replicas([
        Dependency::new([throttle(60), UP]),
        Dependency::new([throttle(2), DOWN, UP]),
    ]);
    assert_eq!(replicas.call(&policy).await.unwrap(), 1);
    assert_eq!(replicas.arrivals(), [vec![0], vec![0, 2000, 2400]]);
    // Later calls leave it until last, for as long as it asked.
    assert_eq!(replicas.call(&policy).await.unwrap(), 1);
    sleep(secs(58)).await;
    assert_eq!(replicas.call(&policy).await.unwrap(), 0);

    let all_held = Replicas::always([throttle(60), throttle(30)]);
    let failure = all_held.call(&policy).await.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.attempt_count()),
        (PushbackTooLong, 2)
    );
    assert_eq!(failure.retry_after(), Some(secs(30)));
}

#[tokio::test(start_paused = true)]
async fn the_wait_that_is_reported_is_that_of_the_target_that_is_free_first() {
    let throttle = |seconds| Verdict::throttled().after(secs(seconds));
    let failure = Replicas::always([throttle(40), throttle(60)])
        .call(&exact().build())
        .await;
    assert_eq!(failure.unwrap_err().retry_after(), Some(secs(40)));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_and_the_retry_of_a_timeout_go_to_the_next() {
    let policy = exact().hedge(Hedge::new()).build();
    let replicas = Replicas([Dependency::always(hang()), Dependency::always(UP)]);
    assert_eq!(timed(replicas.call(&policy)).await.1, secs(10));
    Dependency::always(after(10, UP)).calls(&policy, 5000).await;
    let (answered, took) = timed(replicas.call(&policy)).await;
    assert!(answered.unwrap() == 1 && took < ms(20), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn leaving_an_outage_is_free_only_towards_a_target_that_is_not_in_one() {
    let policy = exact().attempts(2).budget(FIXED.burst(100)).build();
    let one_down = Replicas::always([DOWN, UP]);
    for _ in 0..50 {
        assert_eq!(one_down.call(&policy).await.unwrap(), 1);
    }
    assert_eq!(tokens(&policy), 81);

    let both_down = Replicas::always([DOWN; 2]);
    for _ in 0..50 {
        assert!(both_down.call(&policy).await.is_err());
    }
    assert_eq!(tokens(&policy), 51);
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_free_towards_a_target_for_as_long_as_it_is_working() {
    let policy = exact().attempts(2).budget(FIXED.burst(30)).build();
    let first = Dependency::new([DOWN, UP].repeat(100));
    let replicas = Replicas([first, Dependency::always(UP)]);
    for _ in 0..200 {
        replicas.call(&policy).await.unwrap();
    }
    assert_eq!(tokens(&policy), 10);

    let both_down = Replicas::always([DOWN; 2]);
    for _ in 0..10 {
        assert!(both_down.call(&policy).await.is_err());
    }
    assert_eq!(tokens(&policy), 5);
}

#[tokio::test(start_paused = true)]
async fn a_retry_passes_over_a_target_in_an_outage_whose_breaker_is_still_closed() {
    let policy = exact().budget(FIXED.burst(50)).build();
    let replicas = Replicas::always([DOWN, DOWN, UP]);
    for _ in 0..200 {
        assert_eq!(replicas.call(&policy).await.unwrap(), 2);
    }
    assert_eq!(replicas.0.map(|it| it.requests()), [200, 20, 200]);
}

#[tokio::test(start_paused = true)]
async fn hedges_that_empty_the_budget_lose_no_call_to_a_target_that_hangs() {
    let policy = Policy::http().hedge(Hedge::new()).build();
    let healthy = Replicas::always([after(100, UP); 2]);
    for _ in 0..50 {
        healthy.call(&policy).await.unwrap();
    }
    let replicas = Replicas::always([hang(), after(100, UP)]);
    let call = async |number: u64| {
        sleep(ms(20 * number)).await;
        replicas.call(&policy).await.is_ok()
    };
    let results = futures_util::future::join_all((0..750).map(call)).await;
    assert_eq!(results.into_iter().filter(|is_ok| !is_ok).count(), 0);
}

#[tokio::test(start_paused = true)]
async fn nested_retries_add_up_over_the_targets() {
    let (policy, inner) = (exact().attempts(10).build(), exact().build());
    let replicas = [(); 3].map(|()| Dependency::always(DOWN));
    let result = policy
        .failover(0..3, |index: usize| replicas[index].call(&inner))
        .await;
    assert_eq!(
        ending(result),
        (AttemptsExhausted, Some(Safeguard::NestedRetries), 3)
    );
    assert_eq!(replicas.map(|it| it.requests()), [3, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_rejection_moves_on_and_a_nested_write_does_not() {
    let (policy, inner) = (exact().build(), exact().breaker(opens_after(1)).build());
    let (down, up) = (Dependency::always(DOWN), Dependency::always(UP));
    assert!(inner.run(|| down.request()).key("a").await.is_err());
    let read = |host| inner.run(|| up.request()).key(host);
    assert_eq!(
        policy
            .failover(["a", "b"], read)
            .report()
            .await
            .unwrap()
            .attempts()
            .len(),
        2
    );

    let write = |host| inner.run(|| down.request()).key(host).repeatable(false);
    let guarded = (AttemptsExhausted, Some(Safeguard::NestedWork), 1);
    assert_eq!(ending(policy.failover(["c", "d"], write).await), guarded);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_before_the_body_backs_off_and_stays_with_its_target() {
    let (policy, replicas) = (exact().build(), Replicas::always([UP; 2]));
    let admit = |attempt: &nresilience::Attempt| match attempt.number() {
        1 => Verdict::refused(),
        _ => UP,
    };
    let call = policy.failover(0..2, |index: usize| replicas.0[index].request());
    assert!(call.admit(admit).await.is_ok());
    assert_eq!(replicas.arrivals(), [vec![1000], vec![]]);
}

#[tokio::test(start_paused = true)]
async fn no_targets_is_an_error_and_a_call_that_is_never_polled_does_nothing() {
    let (policy, timeline) = nresilience_tests::Timeline::of(exact());
    drop(
        policy
            .failover([1], |_| async { Ok::<_, Said>(()) })
            .key("a")
            .on_retry(|_, _| ()),
    );
    assert!(timeline.take().is_empty());
    let failure = Replicas::<0>([]).call(&policy).await.unwrap_err();
    assert_eq!(
        failure.library_error().unwrap().kind(),
        ErrorKind::NoTargets
    );
}

#[tokio::test]
async fn borrowed_targets_can_be_spawned() {
    static POLICY: Policy = exact().build();
    async fn ask(url: &str, path: &str) -> Result<String, Said> {
        if url == "a" {
            Err(Said(0, DOWN))
        } else {
            Ok(format!("{url}{path}"))
        }
    }
    let (urls, path) = (vec!["a".to_owned(), "b".to_owned()], "/x".to_owned());
    let task = async move { POLICY.failover(&urls, |url| ask(url, &path)).await };
    assert_eq!(tokio::spawn(task).await.unwrap().unwrap(), "b/x");
}

#[test]
fn a_blocking_body_fails_over() {
    let (policy, mut asked) = (exact().build(), vec![]);
    let answered = policy.blocking_failover(["a", "b", "c"], |host| {
        asked.push(host);
        if host == "a" {
            Err(Said(0, DOWN))
        } else {
            Ok(host)
        }
    });
    assert_eq!((answered.call().unwrap(), asked), ("b", vec!["a", "b"]));
}

#[tokio::test(start_paused = true)]
async fn a_limiter_for_each_key_is_one_for_each_target() {
    let quota = nresilience::Limiter::per_window(1, secs(60)).per_key();
    let (policy, replicas) = (exact().build(), Replicas::always([DOWN, UP]));
    let call = policy.failover(0..2, |index: usize| replicas.0[index].request());
    assert!(call.limit(&quota).await.is_ok());
    assert_eq!(replicas.arrivals(), [[0], [0]]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_not_held_up_by_those_that_wait_for_other_targets() {
    let builder = exact().attempts(1).breaker(opens_after(1));
    let policy = builder.on_rejection(OnRejection::Wait).build();
    let replicas = [Dependency::always(DOWN), Dependency::new([DOWN, UP])];
    let call = |shard: usize| policy.failover([shard], |shard| replicas[shard].request());
    assert!(call(0).await.is_err() && call(1).await.is_err());
    let results = join_all([0, 0, 0, 1].map(call)).await;
    assert!(results[3].is_ok());
    assert_eq!(replicas[1].arrivals(), [0, 1000]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_whose_last_new_target_goes_down_returns_to_one_that_it_has_tried() {
    let builder = exact().breaker(opens_after(2).break_for(secs(10)));
    let builder = builder.budget(FIXED.min_per_second(1.0).burst(1));
    let policy = builder.on_rejection(OnRejection::Wait).build();
    let spends_the_token = Dependency::new([DOWN, UP]);
    spends_the_token.call(&policy).await.unwrap();

    let replicas = Replicas([Dependency::new([DOWN, UP]), Dependency::always(DOWN)]);
    let fail_the_second = async {
        for _ in 0..2 {
            let call = policy.failover([1], |index: usize| replicas.0[index].request());
            assert!(call.repeatable(false).await.is_err());
        }
    };
    let later = async { (sleep(ms(50)).await, fail_the_second.await) };
    let (answered, _) = tokio::join!(replicas.call(&policy), later);
    assert_eq!(answered.unwrap(), 0);
    assert_eq!(replicas.arrivals(), [vec![0, 1100], vec![50, 50]]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_ready_comes_back_from_the_first_poll() {
    let policy = exact().build();
    let call = policy.failover([7, 8], |target| async move { Ok::<_, Said>(target) });
    assert_eq!(call.now_or_never().unwrap().unwrap(), 7);
}
