//! The spans of one call, and the ways to turn them on.

use std::io;
use std::sync::Arc;

use nresilience::{Attempt, Policy, Verdict, config, health, resilient};
use nresilience_tests::{Dependency, after, exact, ms};
use tokio::time::sleep;
use tracing::{Instrument, info, info_span};

use crate::trace::{ALL, ENDS, Trace, events, traced};
use crate::{call, request, spanned};

#[tokio::test(start_paused = true)]
async fn a_call_holds_its_attempts_and_each_holds_its_body() {
    let dependency = Dependency::new([after(5, Verdict::TRANSIENT), after(5, Verdict::OK)]);
    let trace = traced(call(&spanned("stock").build(), &dependency)).await;
    assert_eq!(
        trace.tree(ALL),
        [
            r#"stock nresilience.policy="stock" nresilience.outcome="succeeded" nresilience.attempts=2"#,
            r#"  stock attempt nresilience.policy="stock" nresilience.attempt=1 nresilience.outcome="transient" error.type="transient" ERROR(request 1 was transient)"#,
            r#"    request"#,
            r#"  stock attempt nresilience.policy="stock" nresilience.attempt=2 nresilience.outcome="ok""#,
            r#"    request"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_gives_up_says_why_and_holds_the_warning() {
    let policy = spanned("stock").repeatable(false).build();
    let trace = traced(call(&policy, &Dependency::always(Verdict::TRANSIENT))).await;
    assert_eq!(
        trace.tree(ALL)[0],
        r#"stock nresilience.policy="stock" nresilience.outcome="attempts_exhausted" nresilience.attempts=1 nresilience.safeguard="not_repeatable" error.type="attempts_exhausted" ERROR(request 1 was transient)"#
    );
    assert_eq!(events(trace.span("stock")), ["call gave up"]);
}

#[tokio::test(start_paused = true)]
async fn a_policy_has_no_spans_unless_it_asks() {
    let dependency = Dependency::new([Verdict::TRANSIENT, Verdict::OK]);
    let trace = traced(call(&exact().build(), &dependency)).await;
    assert_eq!(trace.tree(ALL), ["request", "request"]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_closes_before_its_backoff_and_a_call_before_its_future_is_dropped() {
    let (policy, dependency) = (
        spanned("stock").build(),
        Dependency::new([Verdict::TRANSIENT, Verdict::OK]),
    );
    traced(async {
        let mut running = std::pin::pin!(policy.run(|| dependency.request()));
        tokio::time::timeout(ms(50), &mut running)
            .await
            .unwrap_err();
        assert_eq!(Trace::so_far().closed(), ["stock attempt"]);
        (&mut running).await.unwrap();
        assert_eq!(
            Trace::so_far().closed(),
            ["stock attempt", "stock attempt", "stock"]
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn hooks_are_in_the_attempt_and_a_fallback_follows_the_call() {
    #[resilient(
        name = "price",
        attempts = 2,
        spans,
        before_attempt = || info!("before"),
        on_retry = |_, _| info!("on retry"),
        fallback = |_| info_span!("fallback").in_scope(|| Ok(0)),
    )]
    async fn price() -> io::Result<u32> {
        sleep(ms(1)).await;
        info!("body");
        Err(io::ErrorKind::ConnectionReset.into())
    }
    let trace = traced(price()).await;
    assert_eq!(
        trace.tree(&[]),
        [
            "price ERROR",
            "  price attempt ERROR",
            "  price attempt ERROR",
            "fallback"
        ]
    );
    assert_eq!(events(trace.span("price attempt")), ["before", "body"]);
    assert_eq!(events(trace.span("price")), ["on retry", "call gave up"]);
}

#[tokio::test(start_paused = true)]
async fn a_function_turns_them_on_or_off_over_a_shared_policy() {
    static PLAIN: Policy = exact().name("plain").build();
    static SPANNED: Policy = spanned("spanned").build();
    #[resilient(policy = PLAIN, spans)]
    async fn on() -> io::Result<()> {
        Ok(())
    }
    #[resilient(policy = SPANNED, spans = false)]
    async fn off() -> io::Result<()> {
        Ok(())
    }
    let trace = traced(async { (on().await, off().await) }).await;
    assert_eq!(trace.tree(&[]), ["plain", "  plain attempt"]);
}

#[tokio::test(start_paused = true)]
async fn a_configuration_turns_them_on_and_off() {
    let policy = Arc::new(exact().name("live").build());
    health::register(&policy);
    let dependency = Dependency::always(Verdict::OK);
    for (file, spans) in [("policy.live.spans = true", 3), ("[policy]", 1)] {
        config::apply_toml(file).unwrap();
        assert_eq!(
            traced(call(&policy, &dependency)).await.tree(&[]).len(),
            spans
        );
    }
}

#[tokio::test]
async fn a_blocking_call_has_them_too() {
    #[resilient(name = "disk", spans, backoff = false)]
    fn read() -> io::Result<()> {
        let _body = info_span!("read").entered();
        match Attempt::current().unwrap().number() {
            1 => Err(io::ErrorKind::Interrupted.into()),
            _ => Ok(()),
        }
    }
    assert_eq!(
        traced(async { read() }).await.tree(ENDS),
        [
            "disk succeeded",
            "  disk attempt transient transient ERROR",
            "    read",
            "  disk attempt ok",
            "    read",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn no_key_and_no_secret_part_of_a_url_is_exported() {
    let policy = spanned("stock").attempts(1).build();
    let text = "GET https://me:hunter2@host:81/private?token=t0ps3cret\r\nfailed";
    let fail = || async { Err::<(), _>(io::Error::new(io::ErrorKind::TimedOut, text)) };
    let trace = traced(async {
        policy.run(fail).key("tenant-north").await.unwrap_err();
        policy
            .failover(["replica-south"], |_| fail())
            .await
            .unwrap_err();
    })
    .await;
    for line in trace.tree(ALL) {
        assert!(
            line.ends_with("ERROR(GET https://host:81  failed)"),
            "{line}"
        );
    }
    let exported = format!("{:?}", trace.0);
    for secret in ["hunter2", "private", "t0ps3cret", "north", "south"] {
        assert!(!exported.contains(secret), "{secret}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_belongs_to_the_span_of_its_first_poll() {
    let (policy, dependency) = (
        spanned("stock").build(),
        Dependency::new([Verdict::TRANSIENT, Verdict::OK]),
    );
    let trace = traced(async {
        let mut running = std::pin::pin!(policy.run(|| request(&dependency)));
        let first = tokio::time::timeout(ms(50), &mut running);
        first.instrument(info_span!("first")).await.unwrap_err();
        running.instrument(info_span!("second")).await.unwrap();
    })
    .await;
    assert_eq!(
        trace.tree(&[]),
        [
            "first",
            "  stock",
            "    stock attempt ERROR",
            "      request",
            "    stock attempt",
            "      request",
            "second"
        ]
    );
}

#[tokio::test]
async fn a_body_records_on_a_span_of_its_own_or_on_one_that_it_is_given() {
    use tracing::Span;

    #[resilient(name = "load", spans)]
    async fn load(caller: &Span) -> io::Result<()> {
        Span::current().record("lost", 1);
        caller.record("total", 2);
        query().await
    }
    #[tracing::instrument(fields(rows))]
    async fn query() -> io::Result<()> {
        Span::current().record("rows", 3);
        Ok(())
    }
    #[tracing::instrument(fields(lost, total))]
    async fn handle() {
        load(&Span::current()).await.unwrap();
    }
    assert_eq!(
        traced(handle()).await.tree(&["lost", "total", "rows"]),
        ["handle 2", "  load", "    load attempt", "      query 3"]
    );
}
