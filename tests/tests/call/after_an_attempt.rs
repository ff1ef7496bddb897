//! Each rule of what follows an attempt, and that the earlier rule wins.

use nresilience::{Budget, ErrorKind, StopReason, Verdict};
use nresilience_tests::{
    Dependency, EXACT, Said, Timeline, after, exact, hang, ms, opens_after, secs, timed,
};

const ONE_TOKEN: Budget = Budget::new().min_per_second(0.0).burst(1);

#[tokio::test(start_paused = true)]
async fn ok_and_permanent_stop_at_once() {
    let policy = exact().build();
    let dependency = Dependency::new([Verdict::TRANSIENT, Verdict::OK, Verdict::PERMANENT]);
    let report = policy.run(|| dependency.request()).report().await.unwrap();
    assert_eq!(
        (report.reason(), report.attempt_count(), *report.value()),
        (StopReason::Succeeded, 2, 2)
    );
    let (failure, took) = timed(dependency.call(&policy)).await;
    assert_eq!(
        (failure.unwrap_err().reason(), took),
        (StopReason::Permanent, ms(0))
    );
}

#[tokio::test(start_paused = true)]
async fn a_cut_by_the_deadline_wins_over_the_last_attempt() {
    let policy = exact()
        .attempts(2)
        .deadline(secs(3))
        .attempt_timeout(secs(2))
        .build();
    let dependency = Dependency::always(hang());
    let (failure, took) = timed(dependency.call(&policy)).await;
    let failure = failure.unwrap_err();
    assert_eq!(
        (failure.reason(), took),
        (StopReason::DeadlineExceeded, secs(3))
    );
    assert_eq!(dependency.arrivals(), [0, 2100]);
    assert_eq!(
        failure.library_error().unwrap().to_string(),
        "default: the call ran out of time after 3s (set by `deadline`)"
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_attempt_wins_over_the_breaker_and_the_budget() {
    let policy = exact()
        .attempts(2)
        .breaker(opens_after(2))
        .budget(ONE_TOKEN)
        .build();
    let (failure, took) = timed(Dependency::always(Verdict::TRANSIENT).call(&policy)).await;
    assert_eq!(
        (failure.unwrap_err().reason(), took),
        (StopReason::AttemptsExhausted, ms(100))
    );
}

#[tokio::test(start_paused = true)]
async fn each_value_of_repeatable_starts_the_body_as_often_as_it_says() {
    let (throttled, transient) = (Verdict::throttled(), Verdict::TRANSIENT);
    for (verdict, is_proof) in [
        (transient, false),
        (throttled, false),
        (transient.not_carried_out(), true),
        (throttled.not_carried_out(), true),
        (Verdict::refused(), true),
    ] {
        assert_eq!(verdict.proves_unsent(), is_proof);
        for (builder, requests, may_have_run) in [
            (exact(), 3, !is_proof),
            (
                exact().repeatable_if_unsent(),
                if is_proof { 3 } else { 1 },
                !is_proof,
            ),
            (exact().repeatable(false), 1, true),
        ] {
            let dependency = Dependency::always(verdict);
            let failure = dependency.call(&builder.build()).await.unwrap_err();
            let safeguard = (requests == 1).then_some(nresilience::Safeguard::NotRepeatable);
            assert_eq!(
                (
                    failure.reason(),
                    failure.safeguard(),
                    dependency.requests(),
                    failure.may_have_run()
                ),
                (
                    StopReason::AttemptsExhausted,
                    safeguard,
                    requests,
                    may_have_run
                ),
                "{verdict}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_no_proof() {
    for builder in [exact().repeatable(false), exact().repeatable_if_unsent()] {
        let (policy, dependency) = (
            builder.attempt_timeout(secs(1)).build(),
            Dependency::always(hang()),
        );
        let failure = dependency.call(&policy).await.unwrap_err();
        assert_eq!((dependency.requests(), failure.may_have_run()), (1, true));
    }
}

#[tokio::test(start_paused = true)]
async fn one_call_can_say_whether_it_is_repeatable() {
    for (repeatable, requests) in [(false, 1), (true, 3)] {
        let policy = exact().repeatable(!repeatable).build();
        let dependency = Dependency::always(Verdict::TRANSIENT);
        let call = policy.run(|| dependency.request()).repeatable(repeatable);
        assert_eq!(call.await.unwrap_err().attempt_count(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn a_delay_that_does_not_fit_is_not_served_and_costs_nothing() {
    let budget = Budget::new().min_per_second(0.0).burst(5);
    let policy = exact()
        .attempts(9)
        .deadline(secs(5))
        .backoff(EXACT.transient_base(secs(1)))
        .budget(budget)
        .build();
    let (failure, took) = timed(Dependency::always(Verdict::TRANSIENT).call(&policy)).await;
    let failure = failure.unwrap_err();
    assert_eq!(
        (failure.reason(), took),
        (StopReason::DeadlineExceeded, secs(3))
    );
    assert_eq!(failure.error(), Some(&Said(3, Verdict::TRANSIENT)));
    assert_eq!(policy.status().budget_tokens(), Some(3.0));
}

#[tokio::test(start_paused = true)]
async fn a_delay_that_equals_the_time_left_does_not_fit() {
    let dependency = Dependency::always(Verdict::TRANSIENT);
    let (_, took) = timed(dependency.call(&exact().deadline(ms(100)).build())).await;
    assert_eq!((dependency.requests(), took), (1, ms(0)));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_does_not_fit_pauses_unless_the_call_has_waited() {
    let (policy, timeline) = Timeline::of(exact().deadline(secs(2)));
    let too_long = Verdict::refused().after(secs(5));
    let (failure, took) = timed(Dependency::always(too_long).call(&policy)).await;
    assert_eq!(
        (failure.unwrap_err().retry_after(), took),
        (Some(ms(4900)), ms(100))
    );
    assert_eq!(
        timeline.take(),
        [
            "0 attempt 1 refused",
            "0 rejected deadline_exceeded pause 100ms",
            "100 finished deadline_exceeded after 1"
        ]
    );
    let (_, took) =
        timed(Dependency::new([Verdict::refused().after(ms(7)), too_long]).call(&policy)).await;
    assert_eq!(took, ms(7));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_outlasts_the_delay_rejects_and_spends_no_token() {
    let (policy, timeline) = Timeline::of(exact().breaker(opens_after(1)).budget(ONE_TOKEN));
    let failure = Dependency::always(Verdict::TRANSIENT)
        .call(&policy)
        .await
        .unwrap_err();
    assert_eq!(failure.reason(), StopReason::DependencyUnavailable);
    assert_eq!(
        (failure.error(), failure.retry_after()),
        (Some(&Said(1, Verdict::TRANSIENT)), Some(ms(900)))
    );
    assert_eq!(policy.status().budget_tokens(), Some(1.0));
    assert_eq!(
        timeline.take(),
        [
            "0 attempt 1 transient",
            "0 breaker opened 1s",
            "0 rejected dependency_unavailable pause 100ms",
            "100 finished dependency_unavailable after 1",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_break_that_ends_within_the_delay_is_waited_out() {
    let policy = exact().breaker(opens_after(1).break_for(ms(100))).build();
    let dependency = Dependency::new([Verdict::TRANSIENT, Verdict::OK]);
    assert_eq!(dependency.call(&policy).await.unwrap(), 2);
    assert_eq!(dependency.arrivals(), [0, 100]);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_opens_during_the_delay_keeps_the_error_and_returns_the_token() {
    let policy = exact().breaker(opens_after(2)).budget(ONE_TOKEN).build();
    let (waiting, opener) = (
        Dependency::always(Verdict::TRANSIENT),
        Dependency::always(after(50, Verdict::TRANSIENT)),
    );
    let (failure, _) = tokio::join!(waiting.call(&policy), opener.call(&policy));
    let failure = failure.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.retry_after()),
        (StopReason::DependencyUnavailable, Some(ms(850)))
    );
    assert_eq!(failure.into_error(), Some(Said(1, Verdict::TRANSIENT)));
    assert_eq!(policy.status().budget_tokens(), Some(1.0));
}

#[tokio::test(start_paused = true)]
async fn an_empty_budget_rejects_after_the_pause() {
    let (policy, timeline) =
        Timeline::of(exact().budget(Budget::new().min_per_second(1.0).burst(1)));
    let failure = Dependency::always(Verdict::TRANSIENT)
        .call(&policy)
        .await
        .unwrap_err();
    assert_eq!(
        (failure.reason(), failure.retry_after()),
        (StopReason::BudgetExhausted, Some(ms(800)))
    );
    assert_eq!(failure.into_error(), Some(Said(2, Verdict::TRANSIENT)));
    assert_eq!(
        timeline.take(),
        [
            "0 attempt 1 transient",
            "0 retrying in 100ms",
            "100 attempt 2 transient",
            "100 rejected budget_exhausted pause 100ms",
            "200 finished budget_exhausted after 2",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_empty_budget_does_not_stop_a_refusal() {
    let policy = exact().attempts(4).budget(ONE_TOKEN).build();
    let dependency = Dependency::new([
        Verdict::TRANSIENT,
        Verdict::refused(),
        Verdict::refused(),
        Verdict::OK,
    ]);
    assert_eq!(dependency.call(&policy).await.unwrap(), 4);
}

#[tokio::test(start_paused = true)]
async fn the_pause_is_cut_to_the_time_left() {
    let (policy, timeline) = Timeline::of(exact().deadline(ms(40)).breaker(opens_after(1)));
    policy.isolate().unwrap();
    timeline.take();
    let (failure, took) = timed(Dependency::always(Verdict::OK).call(&policy)).await;
    let failure = failure.unwrap_err();
    assert_eq!(
        (failure.reason(), took),
        (StopReason::DependencyUnavailable, ms(40))
    );
    assert_eq!(
        failure.library_error().unwrap().kind(),
        ErrorKind::BreakerOpen
    );
    assert_eq!(
        (failure.attempts().len(), failure.may_have_run()),
        (0, false)
    );
    assert_eq!(
        timeline.take()[0],
        "0 rejected dependency_unavailable pause 40ms"
    );
}

#[tokio::test(start_paused = true)]
async fn a_loop_around_an_open_breaker_turns_ten_times_a_second() {
    let policy = exact().breaker(opens_after(1)).build();
    policy.isolate().unwrap();
    let other_task = tokio::spawn(tokio::time::sleep(ms(500)));
    let (_, took) = timed(Dependency::always(Verdict::OK).calls(&policy, 10)).await;
    assert_eq!(took, secs(1));
    assert!(other_task.is_finished());
}
