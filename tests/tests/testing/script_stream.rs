use std::io;

use futures_util::{Stream, StreamExt, TryStreamExt};
use nresilience::testing::{ScriptError, StreamScript};
use nresilience::{Safeguard, Verdict, resilient};
use nresilience_tests::{exact, timed};

use crate::{ms, secs};

#[resilient(idle_timeout = "5s", backoff = false, resume(after = |id: &u64| Some(*id)))]
async fn events(
    feed: &StreamScript<u64, Option<u64>>,
    after: Option<u64>,
) -> Result<impl Stream<Item = Result<u64, ScriptError>>, ScriptError> {
    feed.play_from(after).await
}

#[tokio::test(start_paused = true)]
async fn each_opening_has_its_own_script_and_notes_its_checkpoint() {
    let feed = StreamScript::new()
        .open()
        .items([1])
        .pause(secs(2))
        .items([2])
        .cut();
    let feed = feed.fail(Verdict::TRANSIENT).taking(ms(30));
    let feed = feed.open().items([3]).stall().hang().open().items([4, 5]);

    let ids: Vec<_> = events(&feed, None)
        .await
        .unwrap()
        .try_collect()
        .await
        .unwrap();
    assert_eq!(ids, [1, 2, 3, 4, 5]);
    assert_eq!(
        feed.checkpoints(),
        [None, Some(2), Some(2), Some(3), Some(3)]
    );
    // A reopening after progress waits for 100 ms, and the one that hangs is cut after 10 s.
    assert_eq!(feed.starts(), [0, 2100, 2130, 7230, 17_230].map(ms));
}

#[tokio::test(start_paused = true)]
async fn a_stream_without_checkpoints_is_retried_until_its_first_item() {
    let reset = || io::Error::from(io::ErrorKind::ConnectionReset);
    let tokens = StreamScript::new().fail_with(reset).open().cut_with(reset);
    let tokens = tokens.open().items(["Hel"]).cut_with(reset);

    let policy = exact().attempts(5).build();
    let mut stream = policy.stream(|| tokens.play());
    assert_eq!(stream.try_next().await.unwrap(), Some("Hel"));
    let failure = stream.try_next().await.unwrap_err();
    assert_eq!(failure.safeguard(), Some(Safeguard::NotResumable));
    assert_eq!(tokens.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_pause_counts_from_the_next_read_and_a_cut_ends_the_stream() {
    let script = StreamScript::new().open().pause(secs(1)).pause(secs(2));
    let mut stream = script.items([7]).cut().play().await.unwrap();
    tokio::time::sleep(secs(60)).await;
    let (item, took) = timed(stream.try_next()).await;
    assert_eq!((item.unwrap(), took), (Some(7), secs(3)));
    assert!(stream.next().await.unwrap().is_err());
    assert!(stream.next().await.is_none());
}

#[test]
#[should_panic(expected = "`items` would never be played after a cut or a stall")]
fn nothing_follows_a_cut() {
    _ = StreamScript::<u8>::new().open().cut().items([1]);
}

#[test]
#[should_panic(expected = "`stall` is for a stream that is open: call `open` first")]
fn a_failed_opening_has_no_items() {
    _ = StreamScript::<u8>::new().fail(Verdict::TRANSIENT).stall();
}
