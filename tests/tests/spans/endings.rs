//! Calls that are cut, rejected, dropped or unwound.

use std::io;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use nresilience::{Limiter, Verdict};
use nresilience_tests::{Dependency, hang, ms, opens_after};
use tokio::time::{sleep, timeout};

use crate::trace::{ENDS, events, traced};
use crate::{call, request, spanned};

#[tokio::test(start_paused = true)]
async fn a_timeout_and_the_deadline_are_told_apart() {
    let policy = spanned("stock")
        .attempt_timeout(ms(100))
        .deadline(ms(250))
        .build();
    assert_eq!(
        traced(call(&policy, &Dependency::always(hang())))
            .await
            .tree(ENDS),
        [
            "stock deadline_exceeded deadline_exceeded ERROR",
            "  stock attempt transient attempt_timeout ERROR",
            "    request",
            "  stock attempt transient deadline_exceeded ERROR",
            "    request",
        ]
    );
}

/// The exporter's times are the wall clock's, and a span ends when it was last left.
#[tokio::test]
async fn a_span_that_is_cut_or_dropped_lasts_until_then() {
    let (policy, dependency) = (
        spanned("stock").attempt_timeout(ms(20)).attempts(1).build(),
        Dependency::always(hang()),
    );
    let cut = traced(call(&policy, &dependency)).await;
    let patient = spanned("stock").build();
    let dropped = traced(async { timeout(ms(20), call(&patient, &dependency)).await }).await;
    for trace in [cut, dropped] {
        for span in ["stock", "stock attempt"].map(|name| trace.span(name)) {
            // The body's span is left as the attempt is dropped.
            assert!(span.end_time >= trace.span("request").end_time);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_call_has_no_attempt() {
    let policy = spanned("stock").breaker(opens_after(1)).build();
    policy.isolate().unwrap();
    let trace = traced(call(&policy, &Dependency::always(Verdict::OK))).await;
    assert_eq!(
        trace.tree(ENDS),
        ["stock dependency_unavailable dependency_unavailable ERROR"]
    );
    assert_eq!(events(trace.span("stock")), ["call rejected"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_attempt_has_no_body() {
    let slots = Limiter::concurrency(1);
    let (policy, dependency) = (spanned("stock").build(), Dependency::always(Verdict::OK));
    let held = slots.acquire().await.unwrap();
    let release = async {
        sleep(ms(1)).await;
        drop(held);
    };
    let limited = policy.run(|| request(&dependency)).limit(&slots);
    assert_eq!(
        traced(async { tokio::join!(limited, release) })
            .await
            .tree(ENDS),
        [
            "stock succeeded",
            "  stock attempt refused refused ERROR",
            "  stock attempt ok",
            "    request"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_drop_is_no_error() {
    let policy = spanned("stock").build();
    let dependency = Dependency::new([hang(), Verdict::TRANSIENT.into()]);
    let trace = traced(async {
        drop(policy.run(|| request(&dependency)));
        for _ in 0..2 {
            timeout(ms(50), call(&policy, &dependency))
                .await
                .unwrap_err();
        }
    });
    assert_eq!(
        trace.await.tree(ENDS),
        [
            "stock dropped",
            "  stock attempt dropped",
            "    request",
            "stock dropped",
            "  stock attempt transient transient ERROR",
            "    request",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_the_spans_that_it_unwinds_and_no_other() {
    let (outer, inner, beside) = (
        spanned("outer").build(),
        spanned("inner").build(),
        spanned("beside").build(),
    );
    let hanging = Dependency::always(hang());
    let panics = || async {
        sleep(ms(1)).await;
        std::panic::resume_unwind(Box::new(())) as io::Result<()>
    };
    let both =
        || async { tokio::join!(biased; beside.run(|| hanging.request()), inner.run(panics)).1 };
    let trace = traced(async {
        AssertUnwindSafe(outer.run(both))
            .catch_unwind()
            .await
            .unwrap_err();
        tracing::info_span!("afterwards");
    });
    assert_eq!(
        trace.await.tree(ENDS),
        [
            "outer panic dropped ERROR",
            "  outer attempt panic dropped ERROR",
            "    beside dropped",
            "      beside attempt dropped",
            "    inner panic dropped ERROR",
            "      inner attempt panic dropped ERROR",
            "afterwards",
        ]
    );
}
