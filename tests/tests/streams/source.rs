//! A stream that follows a script, and the ways to read it.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use nresilience::{Failure, Policy, Verdict};
use nresilience_tests::{Said, ms};
use tokio::time::{Instant, sleep};

/// What an opening does next. Without `Open` it fails or hangs before it has a stream.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Open,
    /// The number after the last, from 1.
    Item,
    Wait(u64),
    Fail(Verdict),
    Hang,
}

pub(crate) use Step::{Fail, Hang, Item, Open, Wait};
pub(crate) const CUT: Step = Fail(Verdict::TRANSIENT);

pub(crate) type Numbers = BoxStream<'static, Result<u32, Said>>;

/// Each opening follows the next script, and then the last again.
pub(crate) struct Source {
    scripts: Vec<Vec<Step>>,
    made: Instant,
    openings: Mutex<Vec<(u64, u32)>>,
    /// How many items have been made. Each open stream has a clone.
    produced: Arc<AtomicU32>,
}

impl Source {
    pub(crate) fn new(scripts: &[&[Step]]) -> Self {
        Self {
            scripts: scripts.iter().map(|script| script.to_vec()).collect(),
            made: Instant::now(),
            openings: Mutex::default(),
            produced: Arc::default(),
        }
    }

    pub(crate) async fn open(&self, after: u32) -> Result<Numbers, Said> {
        let number = {
            let mut openings = self.openings.lock().unwrap();
            openings.push((self.made.elapsed().as_millis() as u64, after));
            openings.len()
        };
        let mut steps = self.scripts[number.min(self.scripts.len()) - 1]
            .clone()
            .into_iter();
        next(&mut steps, number).await.unwrap()?;
        let state = (steps, after, self.produced.clone());
        let items = stream::unfold(state, move |(mut steps, last, produced)| async move {
            let item = next(&mut steps, number).await?.map(|()| last + 1);
            produced.fetch_add(item.is_ok().into(), SeqCst);
            Some((item, (steps, last + 1, produced)))
        });
        Ok(items.boxed())
    }

    pub(crate) fn retried<'a>(
        &'a self,
        policy: &'a Policy,
    ) -> BoxStream<'a, Result<u32, Failure<Said>>> {
        policy.stream(|| self.open(0)).boxed()
    }

    pub(crate) fn resumed<'a>(
        &'a self,
        policy: &'a Policy,
    ) -> BoxStream<'a, Result<u32, Failure<Said>>> {
        (policy.stream_from(0, |after| self.open(after), |n| Some(*n))).boxed()
    }

    /// The time of each opening in milliseconds, and the checkpoint that it received.
    pub(crate) fn openings(&self) -> Vec<(u64, u32)> {
        self.openings.lock().unwrap().clone()
    }

    pub(crate) fn produced(&self) -> u32 {
        self.produced.load(SeqCst)
    }

    pub(crate) fn is_open(&self) -> bool {
        Arc::strong_count(&self.produced) > 1
    }
}

async fn next(steps: &mut impl Iterator<Item = Step>, opening: usize) -> Option<Result<(), Said>> {
    loop {
        match steps.next()? {
            Open | Item => return Some(Ok(())),
            Fail(verdict) => return Some(Err(Said(opening, verdict))),
            Wait(millis) => sleep(ms(millis)).await,
            Hang => std::future::pending().await,
        }
    }
}

/// The items and the failure, which must be the last. It pauses for `millis` after each item.
pub(crate) async fn read_slowly<T, E>(
    stream: impl Stream<Item = Result<T, E>>,
    millis: u64,
) -> (Vec<T>, Option<E>) {
    let (mut stream, mut items, mut failure) = (std::pin::pin!(stream), Vec::new(), None);
    while let Some(item) = stream.next().await {
        assert!(failure.is_none(), "something followed a failure");
        match item {
            Ok(item) => items.push(item),
            Err(error) => failure = Some(error),
        }
        if millis > 0 && failure.is_none() {
            sleep(ms(millis)).await;
        }
    }
    assert!(stream.next().await.is_none());
    (items, failure)
}

pub(crate) async fn read<T, E>(stream: impl Stream<Item = Result<T, E>>) -> (Vec<T>, Option<E>) {
    read_slowly(stream, 0).await
}

/// The items of a stream that must not fail.
pub(crate) async fn all<T, E: std::fmt::Debug>(stream: impl Stream<Item = Result<T, E>>) -> Vec<T> {
    let (items, failure) = read(stream).await;
    assert!(failure.is_none(), "{failure:?}");
    items
}
