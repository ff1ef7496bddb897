//! What must hold between a run of the default client and one of bare reqwest.

use std::collections::HashSet;

use nresilience::ErrorKind;

use crate::network::{Arrival, Call, Ending, Problem, Reply, Run};
use crate::support::{ms, secs};

/// Counts over many runs. Of each pair the bare client's is first.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub(crate) calls: usize,
    pub(crate) completed: [usize; 2],
    pub(crate) throttled: [usize; 2],
    /// Calls that only the bare client completed, because others had taken the quota.
    pub(crate) displaced: usize,
    /// Those that were refused while a hold awaited its probe.
    pub(crate) before_a_probe: usize,
    /// Writes that were sent after a wait, and not answered by the deadline.
    pub(crate) writes_cut: usize,
}

impl Totals {
    /// Checks the two runs of one `case`, and adds them.
    pub(crate) fn add(&mut self, case: &str, bare: &Run, ours: &Run) {
        let (arrivals, theirs) = (ours.arrivals(), bare.endings());
        let mut written = HashSet::new();
        for Arrival { call, reply, .. } in &arrivals {
            let is_applied = call.is_write() && reply.is_served();
            assert!(
                !is_applied || written.insert(call.id),
                "{case}: applied twice: {call:?}"
            );
        }
        for ours in ours.endings() {
            self.calls += 1;
            let is_cut = ours.result == Err(Problem::Library(ErrorKind::DeadlineExceeded));
            self.writes_cut += usize::from(is_cut && ours.call.is_write());
            if theirs[ours.call.id].result.is_err() || ours.result.is_ok() {
                continue;
            }
            if was_displaced(&ours, &arrivals, &theirs) {
                self.displaced += 1;
            } else if awaited_a_probe(&ours, &arrivals) {
                self.before_a_probe += 1;
            } else {
                panic!("{case}: only the bare client completed {ours:?}");
            }
        }
        for (index, run) in [bare, ours].into_iter().enumerate() {
            self.completed[index] += run.completed();
            self.throttled[index] += run.throttled();
        }
    }
}

/// With more calls than quota some must fail. Ours wait and retry, so earlier ones get what
/// the bare client leaves to later ones. The later one then finds no room, or waits in vain.
fn was_displaced(ending: &Ending, arrivals: &[Arrival], bare: &[Ending]) -> bool {
    let call = &ending.call;
    let took_its_place = |it: &Arrival| {
        let is_earlier = (it.call.user, it.call.subject) == (call.user, call.subject)
            && it.call.start <= call.start;
        is_earlier
            && it.reply.is_served()
            && bare[it.call.id].result.is_err()
            && it.answered > call.start
    };
    match ending.result {
        Err(Problem::Throttled) => true,
        _ if !was_held(ending) => false,
        _ => {
            !ending.had_room
                || (ending.at > call.start + secs(1) && arrivals.iter().any(took_its_place))
        }
    }
}

/// Refused, or sent too late to be answered.
fn was_held(ending: &Ending) -> bool {
    use ErrorKind::{DeadlineExceeded, Refused};
    matches!(
        ending.result,
        Err(Problem::Library(Refused | DeadlineExceeded))
    )
}

/// The one stated exception: the server has said to two different requests of this user, or
/// to this very request, that the quota is spent, and has said so within the last minute.
fn awaited_a_probe(ending: &Ending, arrivals: &[Arrival]) -> bool {
    let call = &ending.call;
    let is_known = |it: &&Arrival| it.call.user == call.user && it.answered <= ending.at;
    let known: Vec<_> = arrivals.iter().filter(is_known).collect();
    // A rejection is reported 100 ms after it is decided.
    let is_of_route =
        |it: &&&Arrival| route(&it.call) == route(call) && it.answered + ms(100) <= ending.at;
    let of_route = known.iter().rfind(is_of_route);
    let own_bucket = of_route.and_then(|it| bucket(&it.reply));
    let is_witness = |it: &&Arrival| {
        is_spent(&it.reply)
            && own_bucket.is_none_or(|own| bucket(&it.reply).is_none_or(|name| name == own))
    };
    let witnesses: Vec<_> = known.iter().copied().filter(is_witness).collect();
    let requests: HashSet<_> = witnesses.iter().map(|it| request(&it.call)).collect();
    was_held(ending)
        && (requests.len() > 1 || requests.contains(&request(call)))
        && witnesses
            .iter()
            .any(|it| ending.at < it.answered + secs(60))
}

fn route(call: &Call) -> (&str, Option<&str>) {
    (call.method, call.path.split('/').nth(1))
}

fn request(call: &Call) -> (&str, Option<usize>) {
    (&call.path, call.is_write().then_some(call.id))
}

fn bucket(reply: &Reply) -> Option<&str> {
    let names = [
        "x-ratelimit-resource",
        "x-ratelimit-bucket",
        "ratelimit-name",
    ];
    names.into_iter().find_map(|name| reply.header(name))
}

fn is_spent(reply: &Reply) -> bool {
    let says_zero = reply.0.headers().iter().any(|(name, value)| {
        let value = value.to_str().unwrap();
        // Too few tokens for a large request and its margin count as none.
        let least = if name.as_str().contains("tokens") {
            3000
        } else {
            1
        };
        (name.as_str().contains("remaining") && value.parse::<u32>().unwrap() < least)
            || value.contains(";r=0;")
            || value.contains("remaining=0,")
    });
    !reply.is_served() || (says_zero && reply.header("age").is_none())
}
