//! `#[resilient]` on each kind of signature. Every call is spawned, fails once
//! after suspending, and succeeds on its second attempt.

#![deny(warnings, clippy::pedantic)]

use std::fmt::{Debug, Display, Write};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use async_trait::async_trait;
use nresilience::{Attempt, Failure, Limiter, Policy, Verdict, resilient};

/// Fails the first attempt, and gives the number of any later one.
async fn flaky() -> io::Result<u32> {
    tokio::task::yield_now().await;
    match Attempt::current().map(|attempt| attempt.number()) {
        Some(number @ 2..) => Ok(number),
        _ => Err(io::ErrorKind::ConnectionReset.into()),
    }
}

/// A test whose body runs in a spawned task, and so must be `Send`.
macro_rules! spawned {
    ($(fn $name:ident() { $($body:tt)* })*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $name() {
            tokio::spawn(async { $($body)* }).await.unwrap();
        }
    )*};
}

/// Counts how often it is cloned.
#[derive(Default)]
struct Counted(Arc<AtomicU32>);

impl Clone for Counted {
    fn clone(&self) -> Self {
        self.0.fetch_add(1, Relaxed);
        Self(Arc::clone(&self.0))
    }
}

struct NotClone(u32);

spawned! {
    fn no_arguments() {
        #[resilient]
        async fn call() -> io::Result<u32> {
            flaky().await
        }
        assert_eq!(call().await.unwrap(), 2);
    }

    fn what_the_body_borrows_is_not_cloned() {
        #[resilient]
        async fn call(text: &str, owned: NotClone, counted: Counted) -> io::Result<String> {
            flaky().await?;
            Ok(format!("{text} {} {}", owned.0, counted.0.load(Relaxed)))
        }
        assert_eq!(call("a", NotClone(1), Counted::default()).await.unwrap(), "a 1 0");
    }

    fn what_the_body_moves_is_cloned_for_each_attempt() {
        #[resilient]
        async fn call(counted: Counted) -> io::Result<Counted> {
            let moved = counted;
            flaky().await?;
            Ok(moved)
        }
        assert_eq!(call(Counted::default()).await.unwrap().0.load(Relaxed), 2);
    }

    fn only_the_moved_field_needs_to_be_clone() {
        struct Request {
            body: String,
            token: NotClone,
        }
        #[resilient]
        async fn call(request: Request) -> io::Result<(String, u32)> {
            flaky().await?;
            Ok((request.body, request.token.0))
        }
        let request = Request { body: "b".into(), token: NotClone(3) };
        assert_eq!(call(request).await.unwrap(), ("b".into(), 3));
    }

    fn a_mut_argument_starts_afresh() {
        #[resilient]
        async fn call(mut list: Vec<u8>, mut count: u8, mut rest: &[u8]) -> io::Result<String> {
            list.push(1);
            count += 1;
            rest = &rest[1..];
            flaky().await?;
            Ok(format!("{list:?} {count} {rest:?}"))
        }
        assert_eq!(call(vec![0], 0, &[7, 8]).await.unwrap(), "[0, 1] 1 [8]");
    }

    fn changes_through_a_mut_reference_persist() {
        #[resilient]
        async fn call(log: &mut Vec<u8>, out: &mut (dyn Write + Send)) -> io::Result<u32> {
            log.push(1);
            out.write_char('x').map_err(io::Error::other)?;
            flaky().await
        }
        let (mut log, mut out) = (Vec::new(), String::new());
        call(&mut log, &mut out).await.unwrap();
        assert_eq!((log, out), (vec![1, 1], "xx".into()));
    }

    fn a_mut_binding_of_a_mut_reference() {
        #[resilient]
        async fn call(mut buffer: &mut [u8]) -> io::Result<u32> {
            buffer = &mut buffer[1..];
            buffer[0] += 1;
            flaky().await
        }
        let mut buffer = [0; 3];
        call(&mut buffer).await.unwrap();
        assert_eq!(buffer, [0, 2, 0]);
    }

    fn optional_and_pinned_mut_references() {
        #[resilient]
        async fn call(optional: Option<&mut u8>, mut pinned: Pin<&mut u8>) -> io::Result<u32> {
            if let Some(count) = optional {
                *count += 1;
            }
            *pinned += 10;
            flaky().await
        }
        let (mut optional, mut pinned) = (0, 0);
        call(Some(&mut optional), Pin::new(&mut pinned)).await.unwrap();
        call(None, Pin::new(&mut pinned)).await.unwrap();
        assert_eq!((optional, pinned), (2, 40));
    }

    fn a_mut_reference_comes_back_from_an_attempt_that_timed_out() {
        #[resilient(attempt_timeout = "1s")]
        async fn call(started: &mut u8) -> io::Result<u8> {
            *started += 1;
            if *started < 3 {
                std::future::pending::<()>().await;
            }
            Ok(*started)
        }
        assert_eq!(call(&mut 0).await.unwrap(), 3);
    }

    fn patterns() {
        #[resilient]
        async fn call(
            (mut ones, count): (u32, &mut u32),
            NotClone(tens): NotClone,
            [hundreds, ..]: [u32; 2],
            &thousands: &u32,
            (first, _): &mut (u32, u32),
            _: NotClone,
        ) -> io::Result<u32> {
            ones += 1;
            *count += 1;
            *first += 1;
            flaky().await?;
            Ok(ones + tens + hundreds + thousands)
        }
        let (mut count, mut pair) = (0, (0, 0));
        let sum = call((0, &mut count), NotClone(10), [100, 0], &1_000, &mut pair, NotClone(0));
        assert_eq!(sum.await.unwrap(), 1_111);
        assert_eq!((count, pair), (2, (2, 0)));
    }

    fn generics() {
        #[resilient]
        async fn call<T: Display, E, const N: usize>(items: [T; N]) -> Result<String, E>
        where
            E: From<io::Error> + From<nresilience::Error> + nresilience::Classify,
        {
            flaky().await?;
            Ok(format!("{} of {N}", items[0]))
        }
        assert_eq!(call::<_, io::Error, 2>([4, 5]).await.unwrap(), "4 of 2");
    }

    fn impl_trait_in_arguments_and_results() {
        #[resilient]
        async fn call(
            text: impl AsRef<str>,
            name: impl Into<String> + Clone,
            each: impl Fn(u32) -> u32,
        ) -> io::Result<impl Iterator<Item = String>> {
            let number = each(flaky().await?);
            Ok([text.as_ref().to_owned(), name.into(), number.to_string()].into_iter())
        }
        let items: Vec<_> = call("a", "b", |n| n * 2).await.unwrap().collect();
        assert_eq!(items, ["a", "b", "4"]);
    }

    fn an_opaque_error() {
        #[resilient]
        async fn call() -> Result<u32, impl Debug> {
            flaky().await
        }
        assert_eq!(call().await.unwrap(), 2);
    }

    fn borrowed_results() {
        #[resilient]
        async fn elided(text: &str) -> io::Result<&str> {
            flaky().await?;
            Ok(&text[1..])
        }
        #[resilient]
        async fn named<'a>(text: &'a str, seen: &mut u8) -> io::Result<&'a str> {
            *seen += 1;
            flaky().await?;
            Ok(&text[2..])
        }
        let text = String::from("abc");
        assert_eq!(elided(&text).await.unwrap(), "bc");
        assert_eq!(named(&text, &mut 0).await.unwrap(), "c");
    }

    fn results_coerce_to_the_written_type() {
        #[resilient]
        async fn call(early: bool) -> io::Result<Box<dyn Display + Send>> {
            let number = flaky().await?;
            if early {
                return Ok(Box::new("early"));
            }
            Ok(Box::new(number))
        }
        assert_eq!(call(true).await.unwrap().to_string(), "early");
        assert_eq!(call(false).await.unwrap().to_string(), "2");
    }

    fn aliases_of_result() {
        type Outcome = Result<u32, Box<dyn std::error::Error + Send + Sync>>;
        type Detailed<T> = Result<T, Failure<io::Error>>;
        #[resilient]
        async fn with_anyhow() -> anyhow::Result<u32> {
            Ok(flaky().await?)
        }
        #[resilient]
        async fn boxed() -> Outcome {
            Ok(flaky().await?)
        }
        #[resilient]
        async fn detailed() -> Detailed<u32> {
            Ok(flaky().await?)
        }
        assert_eq!(with_anyhow().await.unwrap(), 2);
        assert_eq!(boxed().await.unwrap(), 2);
        assert_eq!(detailed().await.unwrap(), 2);
    }
}

#[derive(Clone, Debug, Default)]
struct Client {
    name: String,
    calls: u32,
}

impl Client {
    #[resilient]
    async fn connect(name: &str) -> io::Result<Self> {
        let calls = flaky().await?;
        let name = name.to_owned();
        Ok(Self { name, calls })
    }

    #[resilient]
    async fn name(&self) -> io::Result<&str> {
        flaky().await?;
        Ok(&self.name)
    }

    #[resilient]
    async fn next(&mut self) -> io::Result<String> {
        struct Nested(u32);
        impl Nested {
            fn get(&self) -> u32 {
                self.0
            }
        }
        self.calls += Nested(1).get();
        self::flaky().await?;
        assert_eq!(self.calls, 2, "{self:?}");
        Ok(format!("{self:?} {{self}} {} {}", self.calls, "{self}"))
    }

    #[resilient]
    async fn shared(self: Arc<Self>) -> io::Result<Arc<Self>> {
        flaky().await?;
        Ok(self)
    }

    #[resilient]
    async fn into_name(self) -> io::Result<String> {
        flaky().await?;
        Ok(self.name)
    }

    #[resilient]
    async fn bumped(mut self) -> io::Result<Self> {
        self.calls += 1;
        flaky().await?;
        Ok(self)
    }

    #[resilient]
    async fn pinned(mut self: Pin<&mut Self>) -> io::Result<u32> {
        self.calls += 1;
        flaky().await
    }
}

trait Native {
    fn read(&mut self) -> impl Future<Output = io::Result<u32>> + Send;

    #[resilient]
    async fn provided(&self) -> io::Result<u32> {
        flaky().await
    }
}

impl Native for Client {
    #[resilient]
    async fn read(&mut self) -> io::Result<u32> {
        self.calls += 1;
        flaky().await?;
        Ok(self.calls)
    }
}

#[async_trait]
trait Store: Send + Sync {
    async fn get(&self, key: &str) -> io::Result<&str>;
    async fn put(&mut self, list: Vec<u8>, pair: (u8, u8), log: &mut String) -> io::Result<String>;
    async fn close(self: Arc<Self>) -> io::Result<u32>;

    #[resilient]
    async fn provided_twice(&self) -> io::Result<u32> {
        Ok(flaky().await? * 2)
    }
}

#[async_trait]
impl Store for Client {
    #[resilient(key = (&self.name, key), admit = || allow(!self.name.is_empty()))]
    async fn get(&self, key: &str) -> io::Result<&str> {
        flaky().await?;
        Ok(&self.name[key.len()..])
    }

    #[resilient(on_retry = |_, _| self.calls += 10)]
    async fn put(
        &mut self,
        mut list: Vec<u8>,
        (mut a, b): (u8, u8),
        log: &mut String,
    ) -> io::Result<String> {
        self.calls += 1;
        a += b;
        list.push(a);
        log.push('x');
        flaky().await?;
        Ok(format!("{list:?}"))
    }

    #[resilient]
    async fn close(self: Arc<Self>) -> io::Result<u32> {
        drop(self);
        flaky().await
    }
}

fn allow(allowed: bool) -> Verdict {
    if allowed {
        Verdict::OK
    } else {
        Verdict::PERMANENT
    }
}

struct Service {
    policy: Arc<Policy>,
    limiter: &'static Limiter,
    calls: u32,
}

impl Service {
    #[resilient(policy = self.policy, limit = self.limiter)]
    async fn by_reference(&self) -> io::Result<u32> {
        flaky().await
    }

    #[resilient(policy = self.policy, limit = self.limiter)]
    async fn by_mut(&mut self) -> io::Result<u32> {
        self.calls += 1;
        flaky().await
    }
}

spawned! {
    fn associated_functions_and_shared_self() {
        let client = Client::connect("db").await.unwrap();
        assert_eq!(client.calls, 2);
        assert_eq!(client.name().await.unwrap(), "db");
    }

    fn mut_self() {
        let text = Client::default().next().await.unwrap();
        assert_eq!(text, r#"Client { name: "", calls: 2 } {self} 2 {self}"#);
    }

    fn self_by_value() {
        let client = Client::connect("db").await.unwrap();
        assert_eq!(client.clone().into_name().await.unwrap(), "db");
        assert_eq!(client.clone().bumped().await.unwrap().calls, 3);
        assert_eq!(Arc::strong_count(&Arc::new(client).shared().await.unwrap()), 1);
    }

    fn pinned_self() {
        let mut client = Client::default();
        Pin::new(&mut client).pinned().await.unwrap();
        assert_eq!(client.calls, 2);
    }

    fn native_traits() {
        let mut client = Client::default();
        assert_eq!(client.read().await.unwrap(), 2);
        assert_eq!(client.provided().await.unwrap(), 2);
    }

    fn async_trait() {
        let (mut client, mut log) = (Client::connect("db").await.unwrap(), String::new());
        let store: &mut dyn Store = &mut client;
        assert_eq!(store.get("k").await.unwrap(), "b");
        assert_eq!(store.provided_twice().await.unwrap(), 4);
        assert_eq!(store.put(vec![0], (1, 2), &mut log).await.unwrap(), "[0, 3]");
        assert_eq!((client.calls, &*log), (14, "xx"));
        assert_eq!(Arc::new(client).close().await.unwrap(), 2);
    }

    fn every_hook_at_once() {
        static RATE: Limiter = Limiter::per_second(10);
        async fn gate(attempt: &Attempt) -> io::Result<Verdict> {
            tokio::task::yield_now().await;
            Ok(allow(attempt.number() < 3))
        }
        #[resilient(
            key = name,
            limit = [RATE.weight(name.len())],
            before_attempt = async || { tokio::task::yield_now().await; log.push('b') },
            admit = gate,
            classify = |_| Verdict::TRANSIENT,
            on_retry = |_, _| log.push('r'),
            fallback = |failure| async move { tokio::task::yield_now().await; drop(failure); Ok(name) },
        )]
        async fn call<'a>(name: &'a str, log: &mut String) -> io::Result<&'a str> {
            log.push('x');
            flaky().await.map(|_| "fresh")
        }
        let mut log = String::new();
        assert_eq!(call("stale", &mut log).await.unwrap(), "stale");
        assert_eq!(log, "bxrbxrb");
    }

    fn a_policy_and_a_limiter_in_self() {
        static ONE: Limiter = Limiter::concurrency(1);
        let policy = Arc::new(Policy::builder().build());
        let mut service = Service { policy, limiter: &ONE, calls: 0 };
        assert_eq!(service.by_reference().await.unwrap(), 2);
        assert_eq!(service.by_mut().await.unwrap(), 2);
        assert_eq!(service.calls, 2);
    }
}

macro_rules! whole_item {
    ($(#[$attribute:meta])* => $item:item) => {
        $(#[$attribute])*
        $item
    };
}

whole_item!(#[resilient(attempts = 2)] => async fn from_item(log: &mut u8) -> io::Result<u32> {
    *log += 1;
    flaky().await
});

macro_rules! from_parts {
    ($name:ident(&mut $this:ident, $argument:ident: $ty:ty) -> $result:ty,
     $attempts:expr, $timeout:literal, $preset:expr, $admit:expr, $hook:path, $body:block) => {
        #[resilient(
            policy = $preset,
            attempts = $attempts * 2,
            attempt_timeout = $timeout,
            admit = $admit,
            before_attempt = $hook,
            key = $this.calls,
        )]
        async fn $name(&mut $this, $argument: $ty) -> $result $body
    };
}

macro_rules! own_names {
    ($name:ident, $theirs:ident, $sum:expr) => {
        #[resilient(on_retry = |_, _| self.calls += $sum * 10)]
        async fn $name(&mut self, mut value: u32, $theirs: &mut u32) -> io::Result<u32> {
            value += $sum * 2;
            self.calls += 1;
            *$theirs += 1;
            flaky().await?;
            Ok(value)
        }
    };
}

fn prepare() {}

impl Client {
    from_parts!(
        parts(&mut self, log: &mut Vec<u32>) -> io::Result<()>,
        1 + 1, "1s", "http", |attempt| allow(attempt.number() > self.calls && log.len() < 9), prepare,
        {
            self.calls += 1;
            log.push(self.calls);
            flaky().await?;
            Err(io::ErrorKind::TimedOut.into())
        }
    );

    own_names!(hygienic, value, 1 + 2);
}

spawned! {
    fn a_macro_passes_the_attribute_and_the_item() {
        let mut log = 0;
        assert_eq!(from_item(&mut log).await.unwrap(), 2);
        assert_eq!(log, 2);
    }

    fn a_macro_passes_self_arguments_settings_and_hooks() {
        let mut log = Vec::new();
        Client::default().parts(&mut log).await.unwrap_err();
        assert_eq!(log, [1, 2, 3, 4]);
    }

    fn a_macro_keeps_its_names_and_its_precedence() {
        let (mut client, mut theirs) = (Client::default(), 0);
        assert_eq!(client.hygienic(0, &mut theirs).await.unwrap(), 6);
        assert_eq!((client.calls, theirs), (32, 2));
    }
}

const LARGE: usize = 20 * 1024;

#[expect(clippy::large_stack_arrays, reason = "its size is under test")]
async fn large() -> io::Result<u32> {
    let buffer = std::hint::black_box([1_u8; LARGE]);
    Ok(flaky().await? + u32::from(std::hint::black_box(&buffer)[LARGE - 1]))
}

macro_rules! nest {
    ($inner:ident) => {};
    ($inner:ident $outer:ident $($rest:ident)*) => {
        #[resilient(policy = "http")]
        async fn $outer() -> io::Result<u32> {
            $inner().await
        }
        nest!($outer $($rest)*);
    };
}

nest!(large n1 n2 n3 n4 n5 n6 n7 n8 n9 n10);

#[tokio::test(start_paused = true)]
async fn each_level_of_nesting_adds_a_constant() {
    let level = size_of_val(&n1()) - size_of_val(&large());
    assert!(level <= 600, "one level adds {level} bytes");
    assert_eq!(size_of_val(&n10()), size_of_val(&large()) + 10 * level);
    assert_eq!(tokio::spawn(n10()).await.unwrap().unwrap(), 3);
}
