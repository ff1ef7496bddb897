//! A crowd of calls that fail, hang, panic and are dropped, with a record of each.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use nresilience::{Attempt, Deadline, EventKind, Failure, Limiter, Policy, Verdict, drain};
use nresilience_tests::{Said, ms, secs};
use tokio::time::{Instant, sleep, timeout};

use crate::settings::{self, KEYS, Settings, one_in, pick, time};

/// The first calls all succeed, so that hedges and ceilings have their estimates.
const CALM: usize = 25;
const CALLS: usize = 100;

pub(crate) struct World {
    /// Attempts under the first may make a call under the second.
    pub(crate) sites: [Site; 2],
    pub(crate) limiters: [Limiter; 2],
    pub(crate) began: Instant,
    calls: Arc<Mutex<Vec<Call>>>,
    rng: Mutex<Rng>,
    /// When a drain began, and when its grace ends.
    pub(crate) drain: OnceLock<(Instant, Instant)>,
}

#[derive(Debug)]
pub(crate) struct Site {
    pub(crate) policy: Policy,
    pub(crate) settings: Settings,
    pub(crate) worst_case: Duration,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) site: usize,
    pub(crate) key: Option<u8>,
    /// The time that an enclosing scope or attempt leaves it.
    pub(crate) inherited: Duration,
    /// The time that a drain leaves it.
    pub(crate) grace: Option<Duration>,
    pub(crate) took: Duration,
    pub(crate) events: Vec<(Instant, EventKind)>,
    /// The number of each attempt whose body started.
    pub(crate) bodies: Vec<u32>,
    /// The number of each attempt whose body proved that its work was not carried out.
    pub(crate) unsent: Vec<u32>,
    pub(crate) running: u32,
    pub(crate) most_running: u32,
    /// What each attempt's body or hook gave. Each value and error is unique.
    pub(crate) results: Vec<(u32, Result<usize, Said>)>,
    /// Whether `before_attempt` took any time.
    pub(crate) prepared: bool,
    limited: bool,
    /// Whether it may have waited in a limiter's queue.
    pub(crate) queued: bool,
    pub(crate) panicked: bool,
    /// Whether a destructor panicked, which it may do as the call is polled or dropped.
    pub(crate) dropped_badly: bool,
    pub(crate) end: End,
}

#[derive(Debug)]
pub(crate) enum End {
    Cancelled,
    Panicked,
    Returned(Result<usize, Failure<Said>>),
}

/// How the dependency treats a call.
#[derive(Clone, Copy)]
struct Mood {
    /// The share of attempts that fail.
    failing: f64,
    calm: bool,
}

thread_local! {
    /// The call that is being polled or dropped, and so the one that an event is about.
    static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

fn as_call<R>(id: usize, action: impl FnOnce() -> R) -> R {
    let outer = CURRENT.replace(Some(id));
    let _restore = OnDrop(|| CURRENT.set(outer));
    action()
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Drops its future as that call.
struct Owned<F>(usize, Option<Pin<Box<F>>>);

impl<F> Drop for Owned<F> {
    fn drop(&mut self) {
        as_call(self.0, || self.1 = None);
    }
}

/// A panic that prints nothing.
fn blow_up() -> ! {
    resume_unwind(Box::new(Planned))
}

struct Planned;

impl World {
    pub(crate) fn new(rng: &mut Rng) -> Arc<Self> {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let sites = [(); 2].map(|()| {
            let (builder, settings) = settings::policy(rng);
            let (calls, clumsy) = (calls.clone(), one_in(rng, 8));
            let policy = builder.try_build().unwrap().with_listener(move |event| {
                if let Some(id) = CURRENT.get() {
                    calls.lock().unwrap()[id]
                        .events
                        .push((Instant::now(), event.kind()));
                }
                if clumsy {
                    blow_up();
                }
            });
            let worst_case = policy.explain().worst_case().unwrap_or(Duration::MAX);
            Site {
                policy,
                settings,
                worst_case,
            }
        });
        Arc::new(Self {
            sites,
            limiters: settings::limiters(rng),
            began: Instant::now(),
            calls,
            rng: Mutex::new(rng.fork()),
            drain: OnceLock::new(),
        })
    }

    pub(crate) fn calls(&self) -> MutexGuard<'_, Vec<Call>> {
        // A failed assertion must not become a second panic in a destructor.
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn rng(&self) -> Rng {
        self.rng.lock().unwrap().fork()
    }

    /// Makes the calls, and waits for them all.
    pub(crate) async fn crowd(self: &Arc<Self>, rng: &mut Rng) {
        let (keyed, gap) = (one_in(rng, 3), pick(rng, &[2, 20, 60]));
        let drain_at = one_in(rng, 5).then(|| rng.usize(CALM..CALLS));
        let (mut failing, mut tasks) = (0.0, Vec::new());
        for index in 0..CALLS {
            let calm = index < CALM;
            if !calm && index % 15 == 10 {
                failing = pick(rng, &[0.0, 0.2, 0.6, 1.0]);
            }
            if drain_at == Some(index) {
                let grace = time(rng, 500);
                self.drain
                    .get_or_init(|| (Instant::now(), Instant::now() + grace));
                drain(grace);
            }
            let key = (keyed && !calm && rng.bool()).then(|| rng.u8(..KEYS));
            tasks.push(tokio::spawn(
                self.clone().caller(key, Mood { failing, calm }),
            ));
            if calm || !one_in(rng, 4) {
                sleep(time(rng, if calm { 10 } else { gap })).await;
            }
        }
        for task in tasks {
            let Ok(end) = timeout(secs(40), task).await else {
                let calls = self.calls();
                let unfinished = calls.iter().rfind(|call| call.took == Duration::MAX);
                panic!("{:?} hangs: {unfinished:#?}", self.sites);
            };
            if let Err(error) = end {
                assert!(error.into_panic().is::<Planned>());
            }
        }
    }

    /// Makes one call, and perhaps gives up on it after some time or some polls.
    async fn caller(self: Arc<Self>, key: Option<u8>, mood: Mood) {
        let mut rng = self.rng();
        let mut unless = |odds, most| match !mood.calm && one_in(&mut rng, odds) {
            true => time(&mut rng, most),
            false => Duration::MAX,
        };
        let (scope, patience) = (unless(4, 300), unless(8, 200));
        let mut polls = (!mood.calm && one_in(&mut rng, 8)).then(|| rng.u32(1..6));
        let site = usize::from(!mood.calm && one_in(&mut rng, 5));
        let call = Deadline::after(scope).scope(self.call(site, key, mood));
        let mut call = pin!(timeout(patience, call));
        poll_fn(|cx| {
            polls = polls.map(|left| left - 1);
            match call.as_mut().poll(cx).is_ready() || polls == Some(0) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }

    fn call(&self, site: usize, key: Option<u8>, mood: Mood) -> Answer<'_> {
        Box::pin(async move {
            let began = Instant::now();
            let id = self.calls().len();
            self.calls().push(Call {
                site,
                key,
                inherited: Deadline::current().map_or(Duration::MAX, |end| end.time_left()),
                grace: self.drain.get().map(|&(_, end)| end - began),
                took: Duration::MAX,
                events: Vec::new(),
                bodies: Vec::new(),
                unsent: Vec::new(),
                running: 0,
                most_running: 0,
                results: Vec::new(),
                prepared: false,
                limited: false,
                queued: false,
                panicked: false,
                dropped_badly: false,
                end: End::Cancelled,
            });
            let _timing = OnDrop(|| self.calls()[id].took = began.elapsed());
            let mut run = Owned(id, Some(Box::pin(self.run(id, site, key, mood))));
            let result = poll_fn(|cx| {
                let poll = || as_call(id, || run.1.as_mut().unwrap().as_mut().poll(cx));
                let polled = catch_unwind(AssertUnwindSafe(poll)).unwrap_or_else(|panic| {
                    self.calls()[id].end = End::Panicked;
                    resume_unwind(panic)
                });
                let waiters = self.limiters.iter().any(|limiter| limiter.queued() > 0);
                let call = &mut self.calls()[id];
                call.queued |= waiters && call.limited && polled.is_pending();
                polled
            })
            .await;
            self.calls()[id].end = End::Returned(result.clone());
            result
        })
    }

    async fn run(
        &self,
        id: usize,
        site: usize,
        key: Option<u8>,
        mood: Mood,
    ) -> Result<usize, Failure<Said>> {
        let mut rng = self.rng();
        let hooked = !mood.calm && one_in(&mut rng, 3);
        let limited = !mood.calm && rng.bool();
        self.calls()[id].limited = limited;
        let weights = [0, 1].map(|_| if limited { rng.u32(0..=2) } else { 0 });
        let body = move || self.body(id, site, mood);
        let run = (self.sites[site].policy.run(body))
            .on_retry(move |_, _| self.risk_panic(id, mood))
            .classify(move |result| {
                self.risk_panic(id, mood);
                result.map_or_else(|said| said.1, |_| Verdict::OK)
            });
        let run = match key {
            Some(key) => run.key(key),
            None => run,
        };
        let limits = [0, 1].map(|index| self.limiters[index].weight(weights[index]));
        match (hooked, limited) {
            (false, false) => run.await,
            (false, true) => run.limit(limits).await,
            (true, _) => {
                let run = run.before_attempt(move || self.prepare(id, mood));
                run.admit(move || self.admit(id, mood)).limit(limits).await
            }
        }
    }

    fn risk_panic(&self, id: usize, mood: Mood) {
        if !mood.calm && one_in(&mut self.rng(), 60) {
            self.calls()[id].panicked = true;
            blow_up();
        }
    }

    /// Notes what the current attempt gives.
    fn give(&self, id: usize, verdict: Verdict) -> Result<usize, Said> {
        let number = Attempt::current().unwrap().number();
        let unique = id * 100 + number as usize;
        let result = if verdict == Verdict::OK {
            Ok(unique)
        } else {
            Err(Said(unique, verdict))
        };
        self.calls()[id].results.push((number, result));
        result
    }

    async fn prepare(&self, id: usize, mood: Mood) -> Result<(), Said> {
        let mut rng = self.rng();
        if one_in(&mut rng, 3) {
            self.calls()[id].prepared = true;
            sleep(time(&mut rng, 100)).await;
        }
        self.risk_panic(id, mood);
        match one_in(&mut rng, 12) {
            true => self.give(id, Verdict::PERMANENT).map(drop),
            false => Ok(()),
        }
    }

    async fn admit(&self, id: usize, mood: Mood) -> Verdict {
        let mut rng = self.rng();
        if one_in(&mut rng, 3) {
            sleep(time(&mut rng, 100)).await;
        }
        self.risk_panic(id, mood);
        if one_in(&mut rng, 4) {
            failure(&mut rng)
        } else {
            Verdict::OK
        }
    }

    async fn body(&self, id: usize, site: usize, mood: Mood) -> Result<usize, Said> {
        let mut rng = self.rng();
        {
            let call = &mut self.calls()[id];
            call.bodies.push(Attempt::current().unwrap().number());
            call.running += 1;
            call.most_running = call.most_running.max(call.running);
        }
        let fragile = !mood.calm && one_in(&mut rng, 40);
        let _running = OnDrop(|| {
            self.calls()[id].running -= 1;
            if fragile && !std::thread::panicking() {
                self.calls()[id].dropped_badly = true;
                blow_up();
            }
        });
        match rng.u8(if mood.calm { 0..10 } else { 0..20 }) {
            0..3 => {}
            3 => tokio::task::yield_now().await,
            4..14 => sleep(time(&mut rng, 5)).await,
            14..19 => sleep(time(&mut rng, 200)).await,
            _ => pending().await,
        }
        self.risk_panic(id, mood);
        let mut has_sent = false;
        if site == 0 && one_in(&mut rng, 5) {
            let inner = self.calls().len();
            let _passed_on = OnDrop(|| {
                let mut calls = self.calls();
                calls[id].panicked |= calls[inner].panicked;
                calls[id].dropped_badly |= calls[inner].dropped_badly;
            });
            if let Err(failure) = self.call(1, None, mood).await {
                if !failure.may_have_run() {
                    self.note_unsent(id);
                }
                return self.give(id, nresilience::Classify::verdict(&failure));
            }
            has_sent = true;
        }
        if rng.f64() >= mood.failing {
            return self.give(id, Verdict::OK);
        }
        let (verdict, proof) = (failure(&mut rng), one_in(&mut rng, 3));
        if (proof || verdict.is_self_imposed()) && !has_sent {
            self.note_unsent(id);
        }
        match proof {
            true => self.give(id, verdict.not_carried_out()),
            false => self.give(id, verdict),
        }
    }

    fn note_unsent(&self, id: usize) {
        let number = Attempt::current().unwrap().number();
        self.calls()[id].unsent.push(number);
    }
}

type Answer<'a> = Pin<Box<dyn Future<Output = Result<usize, Failure<Said>>> + Send + 'a>>;

fn failure(rng: &mut Rng) -> Verdict {
    let some = time(rng, 300);
    let wait = pick(rng, &[ms(0), some, some, Duration::MAX]);
    match rng.u8(..12) {
        0 => Verdict::PERMANENT,
        1 => Verdict::throttled(),
        2 => Verdict::throttled().after(wait),
        3 => Verdict::refused(),
        4 => Verdict::refused().after(wait),
        5 => Verdict::TRANSIENT.after(wait),
        _ => Verdict::TRANSIENT,
    }
}
