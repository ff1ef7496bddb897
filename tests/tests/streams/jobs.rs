//! Whole jobs, with no tuning beyond the name of a preset.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use nresilience::{Policy, resilient};
use nresilience_tests::{ms, secs};
use tokio::time::{Instant, sleep};

use crate::source::{all, read_slowly};

fn cut() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

/// Fails one request in `one_in`, and never two in a row.
struct Luck(Mutex<(fastrand::Rng, bool, u32)>);

impl Luck {
    fn new(seed: u64) -> Self {
        Self(Mutex::new((fastrand::Rng::with_seed(seed), false, 0)))
    }

    fn draw(&self, one_in: u32) -> io::Result<()> {
        let (random, has_just_failed, failures) = &mut *self.0.lock().unwrap();
        *has_just_failed = !*has_just_failed && random.u32(..one_in) == 0;
        *failures += u32::from(*has_just_failed);
        if *has_just_failed { Err(cut()) } else { Ok(()) }
    }

    fn failures(&self) -> u32 {
        self.0.lock().unwrap().2
    }
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_events_cut_at_random_and_read_slowly_come_once_and_in_order() {
    #[resilient(policy = "http", resume(after = |id: &u64| Some(*id)))]
    async fn events(
        luck: &Luck,
        after: Option<u64>,
    ) -> io::Result<impl Stream<Item = io::Result<u64>>> {
        sleep(ms(30)).await;
        let ids = stream::iter(after.map_or(0, |id| id + 1)..10_000);
        Ok(ids.then(move |id| async move {
            sleep(ms(id % 3)).await;
            luck.draw(50).map(|()| id)
        }))
    }

    for (seed, pause) in [(1, 0), (2, 40), (3, 60_000)] {
        let luck = Luck::new(seed);
        let (ids, failure) = read_slowly(events(&luck, None).await.unwrap(), pause).await;
        assert!(failure.is_none(), "{failure:?}");
        assert!(ids.into_iter().eq(0..10_000));
        assert!(luck.failures() > 150, "{}", luck.failures());
    }
}

/// How many of 1,000 streams give all their events through a restart that takes `outage`.
async fn survivors(policy: &Policy, outage: Duration) -> usize {
    let stops = Instant::now() + secs(60);
    let open = |after: Option<u32>| async move {
        let opened = Instant::now();
        if (stops..stops + outage).contains(&opened) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let ids = stream::iter(after.map_or(0, |id| id + 1)..8);
        Ok(ids.then(move |id| async move {
            sleep(secs(15)).await;
            if opened < stops && stops <= Instant::now() {
                Err(cut())
            } else {
                Ok(id)
            }
        }))
    };
    let streams = (0..1000).map(|_| policy.stream_from(None, open, |id| Some(*id)));
    let read = join_all(streams.map(TryStreamExt::try_collect::<Vec<_>>)).await;
    (read.into_iter().flatten())
        .filter(|ids| ids.iter().copied().eq(0..8))
        .count()
}

#[tokio::test(start_paused = true)]
async fn a_thousand_streams_cut_by_one_restart_all_come_back() {
    assert_eq!(survivors(&Policy::http().build(), ms(90)).await, 1000);
    assert_eq!(survivors(&Policy::forever().build(), secs(10)).await, 1000);
}

#[tokio::test(start_paused = true)]
async fn a_listing_goes_on_from_the_page_that_failed() {
    struct Page {
        names: Vec<u32>,
        next: Option<String>,
    }

    async fn fetch(luck: &Luck, token: Option<String>) -> io::Result<Page> {
        sleep(ms(800)).await;
        luck.draw(5)?;
        let first = token.map_or(0, |token| token.parse().unwrap());
        Ok(Page {
            names: (first..first + 10).collect(),
            next: (first < 4990).then(|| (first + 10).to_string()),
        })
    }

    #[resilient(policy = "http", resume(token = |page: &Page| page.next.clone()))]
    async fn pages(
        luck: &Luck,
        token: Option<String>,
    ) -> io::Result<impl Stream<Item = io::Result<Page>>> {
        Ok(stream::try_unfold(Some(token), move |token| async move {
            let Some(token) = token else { return Ok(None) };
            let page = fetch(luck, token).await?;
            let next = page.next.clone().map(Some);
            Ok(Some((page, next)))
        }))
    }

    let luck = Luck::new(4);
    let pages = all(pages(&luck, None).await.unwrap()).await;
    assert!(pages.into_iter().flat_map(|page| page.names).eq(0..5000));
    assert!(luck.failures() > 80, "{}", luck.failures());
}
