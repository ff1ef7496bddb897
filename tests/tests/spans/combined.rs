//! Spans that overlap: hedges, nested and joined calls, and targets.

use std::sync::Arc;

use nresilience::{Hedge, Policy, Verdict, inherit};
use nresilience_tests::{Dependency, after, exact, hang, ms, secs};
use tracing::{Instrument, info_span};

use crate::trace::{ENDS, traced};
use crate::{call, request, spanned};

#[tokio::test(start_paused = true)]
async fn a_hedge_is_a_sibling_and_the_loser_is_no_error() {
    let hedge = Hedge::new().min_delay(ms(50)).window(secs(86_400));
    let policy = spanned("search").hedge(hedge).build();
    Dependency::always(after(1, Verdict::OK))
        .calls(&policy, 50)
        .await;
    let dependency = Dependency::new([hang(), after(10, Verdict::OK)]);
    let trace = traced(call(&policy, &dependency)).await;
    assert_eq!(
        trace.tree(&[
            "nresilience.attempt",
            "nresilience.hedge",
            "nresilience.outcome"
        ]),
        [
            "search succeeded",
            "  search attempt 1 discarded",
            "    request",
            "  search attempt 2 true ok",
            "    request"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn joined_calls_keep_their_own_attempts_inside_an_enclosing_one() {
    let [page, stock, price] = ["page", "stock", "price"].map(|name| spanned(name).build());
    let slow = Dependency::new([after(30, Verdict::TRANSIENT), after(30, Verdict::OK)]);
    let quick = Dependency::new([after(10, Verdict::TRANSIENT), after(40, Verdict::OK)]);
    let both = || async { tokio::try_join!(biased; call(&stock, &slow), call(&price, &quick)) };
    assert_eq!(
        traced(page.run(both)).await.tree(&[]),
        [
            "page",
            "  page attempt",
            "    stock",
            "      stock attempt ERROR",
            "        request",
            "      stock attempt",
            "        request",
            "    price",
            "      price attempt ERROR",
            "        request",
            "      price attempt",
            "        request",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_without_spans_between_two_that_have_them_is_passed_over() {
    let (outer, middle, inner) = (
        spanned("outer").build(),
        exact().build(),
        spanned("inner").build(),
    );
    let dependency = Dependency::always(after(1, Verdict::OK));
    let trace = traced(outer.run(|| middle.run(|| call(&inner, &dependency)))).await;
    assert_eq!(
        trace.tree(&[]),
        [
            "outer",
            "  outer attempt",
            "    inner",
            "      inner attempt",
            "        request"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_enclosing_timeout_drops_the_call_inside() {
    let outer = spanned("outer").attempts(1).attempt_timeout(ms(50)).build();
    let (inner, dependency) = (spanned("inner").build(), Dependency::always(hang()));
    assert_eq!(
        traced(outer.run(|| call(&inner, &dependency)))
            .await
            .tree(ENDS),
        [
            "outer attempts_exhausted attempts_exhausted ERROR",
            "  outer attempt transient attempt_timeout ERROR",
            "    inner dropped",
            "      inner attempt dropped",
            "        request",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_attempt_of_a_failover_has_the_place_of_its_target() {
    let policy = spanned("stock").build();
    let replicas = [Verdict::TRANSIENT, Verdict::OK].map(Dependency::always);
    let trace = traced(policy.failover([0, 1], |replica| request(&replicas[replica]))).await;
    assert_eq!(
        trace.tree(&["nresilience.target"]),
        [
            "stock",
            "  stock attempt 0 ERROR",
            "    request",
            "  stock attempt 1",
            "    request"
        ]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_calls_on_several_threads_keep_to_their_own_spans() {
    static POLICY: Policy = spanned("stock").no_backoff().no_budget().build();
    const TASKS: usize = 100;
    let trace = traced(async {
        let spawn = |_| {
            let dependency = Arc::new(Dependency::new([
                after(1, Verdict::TRANSIENT),
                after(1, Verdict::OK),
            ]));
            let task = async move { call(&POLICY, &dependency).await.unwrap() };
            // Awaited in the task, so that its span has closed when the task is joined.
            let span = info_span!("task");
            tokio::spawn(inherit(async move { task.instrument(span).await }))
        };
        futures_util::future::try_join_all((0..TASKS).map(spawn))
            .await
            .unwrap();
    });
    let each = [
        "task",
        "  stock",
        "    stock attempt ERROR",
        "      request",
        "    stock attempt",
        "      request",
    ];
    assert_eq!(trace.await.tree(&[]), each.repeat(TASKS));
}
