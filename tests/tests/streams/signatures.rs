//! The shapes of function that `stream` and `resume` go on.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::stream::{self, BoxStream, FusedStream, LocalBoxStream};
use futures_util::{Stream, StreamExt, TryStream, TryStreamExt};
use nresilience::{Attempt, Failure, Limiter, Policy, StopReason, Verdict, resilient};

fn cut() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

/// Of the numbers from 1 to 5, the next two after `after`, and then a cut.
fn two(after: Option<u32>) -> impl Stream<Item = io::Result<u32>> + use<> {
    let rest = (after.unwrap_or(0) + 1..=5).map(Ok);
    stream::iter(
        rest.enumerate()
            .map(|(at, n)| if at < 2 { n } else { Err(cut()) }),
    )
}

const ALL: [u32; 5] = [1, 2, 3, 4, 5];

async fn read<T, E: std::fmt::Debug>(
    opened: Result<impl Stream<Item = Result<T, E>>, E>,
) -> Vec<T> {
    opened.unwrap().try_collect().await.unwrap()
}

fn is_first_attempt() -> bool {
    Attempt::current().unwrap().number() == 1
}

#[tokio::test(start_paused = true)]
async fn items_may_borrow_from_the_arguments() {
    #[resilient(policy = "http", stream)]
    async fn words(text: &str) -> io::Result<impl Stream<Item = io::Result<&str>>> {
        if is_first_attempt() {
            return Err(cut());
        }
        Ok(stream::iter(text.split(' ')).map(Ok))
    }

    #[resilient(resume(after = |(at, _)| Some(*at as u32)))]
    async fn letters<'a>(
        all: &'a [&'a str],
        after: Option<u32>,
    ) -> io::Result<impl Stream<Item = io::Result<(usize, &'a str)>>> {
        Ok(two(after).map_ok(move |at| (at as usize, all[at as usize - 1])))
    }

    let task = tokio::spawn(async {
        let text = String::from("a b c d e");
        let words = read(words(&text).await).await;
        let letters = read(letters(&words, Some(1)).await).await;
        letters
            .iter()
            .map(|(_, letter)| *letter)
            .collect::<String>()
    });
    assert_eq!(task.await.unwrap(), "bcde");
}

#[tokio::test(start_paused = true)]
async fn a_stream_with_owned_arguments_keeps_them_all_and_moves_to_another_task() {
    #[resilient(resume(after = |(_, n): &(String, u32)| Some(*n)))]
    async fn named(
        name: String,
        _guard: Arc<()>,
        (mut step, _): (u32, u32),
        #[cfg(any())] absent: u32,
        after: Option<u32>,
    ) -> io::Result<impl Stream<Item = io::Result<(String, u32)>> + Send + Unpin + 'static> {
        step += 1;
        Ok(two(after).map_ok(move |n| (format!("{name}{step}"), n)))
    }

    let guard = Arc::new(());
    let opened = tokio::spawn(named("a".into(), guard.clone(), (0, 0), None))
        .await
        .unwrap();
    assert_eq!(Arc::strong_count(&guard), 2);
    let items = tokio::spawn(read(opened)).await.unwrap();
    assert_eq!(items, ALL.map(|n| ("a1".to_owned(), n)));
    assert_eq!(Arc::strong_count(&guard), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_not_resumed_outlives_what_its_opening_borrowed() {
    static SHARED: Policy = Policy::http().build();
    static SLOTS: Limiter = Limiter::concurrency(9);

    #[resilient(
        policy = SHARED,
        stream,
        key = text,
        limit = SLOTS.weight(text.len()),
        admit = || if text.is_empty() { Verdict::PERMANENT } else { Verdict::OK },
        classify = |result: &io::Result<u8>| if result.is_ok() { Verdict::OK } else { Verdict::TRANSIENT },
        on_retry = |_, _| *retries += 1,
    )]
    async fn bytes(
        text: &str,
        retries: &mut u32,
    ) -> io::Result<impl Stream<Item = io::Result<u8>> + use<>> {
        let first = is_first_attempt().then(|| Err(cut()));
        Ok(stream::iter(
            first.into_iter().chain(Vec::from(text).into_iter().map(Ok)),
        ))
    }

    #[async_trait::async_trait]
    trait Model {
        async fn tokens(&self, prompt: &str) -> io::Result<BoxStream<'static, io::Result<usize>>>;
    }

    #[async_trait::async_trait]
    impl Model for String {
        #[resilient(policy = "http", stream)]
        async fn tokens(&self, prompt: &str) -> io::Result<BoxStream<'static, io::Result<usize>>> {
            Ok(stream::iter([Ok(self.len()), Ok(prompt.len())]).boxed())
        }
    }

    let open = tokio::spawn(async {
        let (text, mut retries) = (String::from("abc"), 0);
        let opened = (bytes(&text, &mut retries).await, text.tokens("a").await);
        assert_eq!(retries, 1);
        opened
    });
    let (bytes, tokens) = open.await.unwrap();
    assert!(SLOTS.weight(7).acquire().await.is_err());
    assert_eq!(tokio::spawn(read(bytes)).await.unwrap(), b"abc");
    assert_eq!(tokio::spawn(read(tokens)).await.unwrap(), [3, 1]);
    assert!(SLOTS.weight(9).acquire().await.is_ok());
}

struct Feed {
    policy: Arc<Policy>,
    slots: Limiter,
    opened: AtomicU32,
    log: Vec<String>,
}

fn feed() -> Feed {
    Feed {
        policy: Arc::new(Policy::http().build()),
        slots: Limiter::concurrency(1),
        opened: AtomicU32::new(0),
        log: Vec::new(),
    }
}

impl Feed {
    #[resilient(policy = self.policy, limit = self.slots, key = after, resume(after = |n| Some(*n)))]
    async fn shared(&self, after: Option<u32>) -> io::Result<impl Stream<Item = io::Result<u32>>> {
        self.opened.fetch_add(1, Ordering::Relaxed);
        Ok(two(after))
    }

    #[resilient(
        policy = self.policy,
        before_attempt = || self.log.push(format!("from {after:?}")),
        admit = async || Verdict::OK,
        on_retry = |error, _| self.log.push(format!("{:?} at {after:?}", error.unwrap().kind())),
        resume(after = |n: &u32| Some(*n)),
    )]
    async fn exclusive(
        &mut self,
        after: Option<u32>,
    ) -> io::Result<impl Stream<Item = io::Result<u32>> + '_> {
        Ok(two(after).inspect_ok(|n| self.log.push(n.to_string())))
    }

    #[resilient(resume(after = own_number))]
    async fn counted(
        self: Arc<Self>,
        mut after: u32,
    ) -> io::Result<impl FusedStream<Item = io::Result<u32>>> {
        after += self.opened.load(Ordering::Relaxed);
        Ok(two(Some(after)))
    }

    #[resilient(stream)]
    async fn consumed(self) -> io::Result<impl TryStream<Ok = usize, Error = io::Error>> {
        Ok(stream::iter([Ok(self.log.len())]))
    }
}

#[expect(
    clippy::unnecessary_wraps,
    clippy::trivially_copy_pass_by_ref,
    reason = "it is a checkpoint"
)]
fn own_number(n: &u32) -> Option<u32> {
    Some(*n)
}

#[tokio::test(start_paused = true)]
async fn it_goes_on_methods() {
    let task = tokio::spawn(async {
        let mut own = feed();
        assert_eq!(read(own.shared(None).await).await, ALL);
        assert_eq!(*own.opened.get_mut(), 3);
        assert_eq!(read(own.exclusive(Some(2)).await).await, [3, 4, 5]);
        let log = [
            "from Some(2)",
            "3",
            "4",
            "ConnectionReset at Some(4)",
            "from Some(4)",
            "5",
        ];
        assert_eq!(own.log, log);
        let lengths = own.consumed().await.unwrap().try_collect::<Vec<_>>();
        assert_eq!(lengths.await.unwrap(), [6]);
        assert_eq!(read(Arc::new(feed()).counted(0).await).await, ALL);
    });
    task.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_goes_on_the_methods_of_traits() {
    #[async_trait::async_trait]
    trait Dynamic: Send + Sync {
        async fn first(&self, after: u32) -> io::Result<BoxStream<'_, io::Result<u32>>>;
        async fn all(
            &mut self,
            pair: (u8, u8),
            after: Option<u32>,
        ) -> io::Result<BoxStream<'_, io::Result<u32>>>;
    }

    #[async_trait::async_trait]
    impl Dynamic for Feed {
        #[resilient(policy = self.policy, stream)]
        async fn first(&self, after: u32) -> io::Result<BoxStream<'_, io::Result<u32>>> {
            Ok(two(Some(after)).boxed())
        }

        #[resilient(resume(after = |n| Some(*n)))]
        async fn all(
            &mut self,
            (a, _): (u8, u8),
            after: Option<u32>,
        ) -> io::Result<BoxStream<'_, io::Result<u32>>> {
            self.log.push(a.to_string());
            Ok(Box::pin(two(after)))
        }
    }

    trait Static {
        fn all(
            &self,
            after: Option<u32>,
        ) -> impl Future<Output = io::Result<impl Stream<Item = io::Result<u32>> + Send>> + Send;
    }

    impl Static for u8 {
        #[resilient(resume(after = |n| Some(*n)))]
        async fn all(&self, after: Option<u32>) -> io::Result<impl Stream<Item = io::Result<u32>>> {
            Ok(two(after))
        }
    }

    let task = tokio::spawn(async {
        let mut dynamic: Box<dyn Dynamic> = Box::new(feed());
        assert_eq!(read(dynamic.first(3).await).await, [4, 5]);
        assert_eq!(read(dynamic.all((0, 0), None).await).await, ALL);
        assert_eq!(read(Static::all(&0, None).await).await, ALL);
    });
    task.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stream_may_be_generic_local_or_instrumented() {
    #[resilient(resume(after = |item: &T| Some(item.clone())))]
    #[tracing::instrument(skip_all)]
    async fn generic<T: Clone, S: Stream<Item = io::Result<T>>>(
        open: impl Fn(Option<T>) -> S,
        after: Option<T>,
    ) -> io::Result<impl Stream<Item = io::Result<T>>> {
        Ok(open(after))
    }

    type Local = LocalBoxStream<'static, anyhow::Result<std::rc::Rc<u32>>>;

    #[resilient(resume(after = |n| Some(**n)))]
    async fn local(after: Option<u32>) -> anyhow::Result<Local> {
        Ok(two(after).map(|n| Ok(n?.into())).boxed_local())
    }

    assert_eq!(read(generic(two, None).await).await, ALL);
    assert_eq!(read(local(None).await).await, ALL.map(Into::into));
}

#[tokio::test(start_paused = true)]
async fn a_failure_and_a_classifier_see_the_errors_of_items() {
    #[derive(Debug, PartialEq)]
    struct Code(u16);

    fn by_code(result: &Result<u32, Code>) -> Verdict {
        match result {
            Err(Code(500..)) => Verdict::TRANSIENT,
            Err(_) => Verdict::PERMANENT,
            Ok(_) => unreachable!("only errors are classified"),
        }
    }

    fn items(after: u32) -> [Result<u32, Code>; 2] {
        [Ok(after + 1), Err(Code(if after == 0 { 503 } else { 404 }))]
    }

    #[resilient(classify = by_code, resume(after = |n| Some(*n)))]
    async fn coded(
        after: u32,
    ) -> Result<impl Stream<Item = Result<u32, Failure<Code>>>, Failure<Code>> {
        Ok(stream::iter(items(after)).err_into())
    }

    let policy = Policy::http().build();
    let open = |after| async move { Ok(stream::iter(items(after))) };
    let built = policy.stream_from(0, open, |n| Some(*n)).classify(by_code);
    for mut stream in [coded(0).await.unwrap().boxed(), built.boxed()] {
        assert_eq!(stream.try_next().await.unwrap(), Some(1));
        assert_eq!(stream.try_next().await.unwrap(), Some(2));
        let failure = stream.try_next().await.unwrap_err();
        assert_eq!(
            (failure.reason(), failure.error()),
            (StopReason::Permanent, Some(&Code(404)))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_builder_takes_every_hook_in_a_spawned_task() {
    let task = tokio::spawn(async {
        let (own, name, mut retries) = (feed(), String::from("north"), 0);
        let open = |after| {
            let name = name.as_str();
            async move { Ok(two(after).map_ok(move |n| (name, n))) }
        };
        let events = (own.policy.stream_from(None, open, |(_, n)| Some(*n)))
            .before_attempt(|| async { _ = own.opened.fetch_add(1, Ordering::Relaxed) })
            .admit(|_: &Attempt| Verdict::OK)
            .limit(&own.slots)
            .key(&name)
            .repeatable(true)
            .on_retry(|_, _| retries += 1);
        assert_eq!(read(Ok(events)).await, ALL.map(|n| ("north", n)));
        assert_eq!((own.opened.into_inner(), retries), (3, 2));
    });
    task.await.unwrap();
}

#[tokio::test(start_paused = true)]
#[should_panic = "before it is first polled"]
async fn a_hook_cannot_join_a_stream_that_has_begun() {
    let policy = Policy::http().build();
    let mut begun = policy.stream(|| async { Ok(two(None)) });
    begun.next().await;
    drop(begun.key(1));
}

/// Such types are where rustc tends to fail to prove that a future is `Send`.
#[tokio::test(start_paused = true)]
async fn boxed_errors_and_streams_with_borrowing_closures_can_be_spawned() {
    type Boxed = Box<dyn std::error::Error + Send + Sync>;
    type Lengths<'a> = BoxStream<'a, Result<usize, Boxed>>;
    static SLOTS: Limiter = Limiter::concurrency(1);

    fn lengths<'a>(words: &'a [&str]) -> Lengths<'a> {
        stream::iter(words).map(|word| Ok(word.len())).boxed()
    }

    #[resilient(stream, limit = SLOTS, on_retry = |_, _| (), classify = |_| Verdict::TRANSIENT)]
    async fn retried<'a>(words: &'a [&'a str]) -> Result<Lengths<'a>, Boxed> {
        Ok(lengths(words))
    }

    #[resilient(stream, limit = SLOTS)]
    async fn opaque(words: &[&str]) -> Result<impl Stream<Item = Result<usize, Boxed>>, Boxed> {
        Ok(lengths(words).inspect_ok(|length| assert!(*length > 0)))
    }

    #[resilient(resume(after = |n| Some(*n)), limit = SLOTS, on_retry = |_, _| ())]
    async fn resumed(
        words: &[&str],
        after: usize,
    ) -> Result<impl Stream<Item = Result<usize, Boxed>> + Send, Boxed> {
        Ok(lengths(&words[after..]).inspect_ok(|length| assert!(*length > 0)))
    }

    let task = tokio::spawn(async {
        let (words, policy) = (vec!["a", "bb"], Policy::http().build());
        assert_eq!(read(retried(&words).await).await, [1, 2]);
        assert_eq!(read(opaque(&words).await).await, [1, 2]);
        assert_eq!(read(resumed(&words, 0).await).await, [1, 2]);
        let mut built = policy.stream(|| async { Ok(lengths(&words)) });
        assert_eq!(built.next().await.unwrap().unwrap(), 1);
        let open = |after: usize| std::future::ready(Ok(lengths(&words[after..])));
        let mut built = policy.stream_from(1, open, |n| Some(*n)).limit(&SLOTS);
        assert_eq!(built.next().await.unwrap().unwrap(), 2);
    });
    task.await.unwrap();
}
