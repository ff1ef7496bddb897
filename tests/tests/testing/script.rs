use std::io;

use nresilience::testing::{Script, ScriptError};
use nresilience::{Classify, Policy, Verdict};

use crate::{ms, secs};

#[tokio::test(start_paused = true)]
async fn it_fails_twice_hangs_and_succeeds() {
    let policy = Policy::builder().attempts(4).no_backoff().build();
    let failing = Script::new().fail(Verdict::TRANSIENT);
    let script = failing.times(2).taking(ms(30)).hang().succeed(7);
    assert_eq!(policy.run(|| script.play()).await.unwrap(), 7);
    assert_eq!(script.starts(), [ms(0), ms(30), ms(60), secs(10) + ms(60)]);
}

#[tokio::test]
async fn the_last_step_repeats_and_clones_share_their_place() {
    let script = Script::<u8>::new().succeed(0).times(0).succeed(1);
    let script = script.succeed(2).succeed(3).times(0);
    assert_eq!(script.clone().play().await.unwrap(), 1);
    assert_eq!(script.play().await.unwrap(), 2);
    assert_eq!(script.play().await.unwrap(), 2);
    assert_eq!(script.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn it_gives_errors_of_any_type() {
    let script = Script::new()
        .answer(|| Err(io::Error::from(io::ErrorKind::ConnectionReset)))
        .succeed("up");
    let policy = Policy::builder().build();
    assert_eq!(policy.run(|| script.play()).await.unwrap(), "up");
}

#[test]
fn its_error_keeps_its_verdict_when_erased() {
    let verdict = Verdict::throttled().after(secs(2));
    let error = ScriptError::Scripted(verdict);
    assert_eq!(io::Error::from(error.clone()).verdict(), verdict);
    assert_eq!(anyhow::Error::from(error).verdict(), verdict);
}

#[tokio::test]
#[should_panic(expected = "the script has no step")]
async fn an_empty_script_says_so() {
    _ = Script::<()>::new().play().await;
}
