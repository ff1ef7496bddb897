//! A stream is one call, and each opening of it is an attempt.

use std::io;
use std::pin::pin;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use nresilience::resilient;
use tracing::{info, info_span};

use crate::spanned;
use crate::trace::{ENDS, Trace, events, traced};

fn noisy(items: Vec<io::Result<u32>>) -> impl Stream<Item = io::Result<u32>> {
    stream::iter(items).inspect(|_| info!("item"))
}

#[tokio::test(start_paused = true)]
async fn the_source_is_in_its_attempt_and_the_consumer_is_not() {
    #[resilient(name = "feed", spans, resume(after = |id: &u32| Some(*id)))]
    async fn feed(after: Option<u32>) -> io::Result<impl Stream<Item = io::Result<u32>>> {
        Ok(noisy(match after {
            None => vec![Ok(1), Err(io::ErrorKind::ConnectionReset.into())],
            Some(id) => vec![Ok(id + 1)],
        }))
    }
    let trace = traced(async {
        let mut items = pin!(feed(None).await.unwrap());
        while items.try_next().await.unwrap().is_some() {
            info_span!("consume");
        }
        assert_eq!(Trace::so_far().closed().last(), Some(&"feed"));
    })
    .await;
    assert_eq!(
        trace.tree(ENDS),
        [
            "feed succeeded",
            "  feed attempt transient transient ERROR",
            "  feed attempt ok",
            "consume",
            "consume"
        ]
    );
    assert_eq!(events(trace.span("feed attempt")), ["item", "item"]);
}

#[tokio::test(start_paused = true)]
async fn the_spans_go_on_when_a_function_returns_its_stream() {
    #[resilient(name = "tokens", spans, stream)]
    async fn tokens() -> io::Result<impl Stream<Item = io::Result<u32>>> {
        Ok(noisy(vec![Ok(1), Ok(2), Ok(3)]))
    }
    let trace = traced(async {
        let items = tokens().await.unwrap();
        assert_eq!(Trace::so_far().closed(), [""; 0]);
        assert_eq!(items.try_collect::<Vec<_>>().await.unwrap(), [1, 2, 3]);
    })
    .await;
    assert_eq!(
        trace.tree(ENDS),
        ["tokens succeeded", "  tokens attempt ok"]
    );
    assert_eq!(events(trace.span("tokens attempt")), ["item"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_left_unread_closes_its_spans() {
    let policy = spanned("tokens").build();
    let open = || async { io::Result::Ok(noisy(vec![Ok(1), Ok(2)])) };
    let trace = traced(async { pin!(policy.stream(open)).next().await }).await;
    assert_eq!(
        trace.tree(ENDS),
        ["tokens dropped", "  tokens attempt dropped"]
    );
}
