use super::*;

const fn at(millis: i64) -> Timestamp {
    Timestamp(millis * 1_000_000)
}

fn request(id: u64) -> Request {
    Request {
        route: id / 100,
        fingerprint: Some(id),
        words: Words::default(),
    }
}

fn served(kind: Kind, limit: u64, remaining: u64, reset: u64) -> Answer {
    let reading = Reading {
        window: 1,
        remaining,
        limit: Some(limit),
        reset: Some(Duration::from_secs(reset)),
        period: None,
        kind,
    };
    Answer {
        reply: Reply::Served,
        bucket: None,
        readings: vec![reading],
        retry_after: None,
    }
}

fn spent(reset: u64) -> Answer {
    served(Kind::Window, 5, 0, reset)
}

fn throttled(wait: u64) -> Answer {
    Answer {
        reply: Reply::Throttled,
        bucket: None,
        readings: Vec::new(),
        retry_after: Some(Duration::from_secs(wait)),
    }
}

fn exchange(quota: &mut Quota, request: Request, answer: &Answer, now: Timestamp) {
    let ticket = quota.send(request, now);
    quota.finish(&ticket, Some(answer), Timestamp::NEVER, now);
}

/// A quota after these requests and answers, all at time zero.
fn after(exchanges: &[(u64, Answer)]) -> Quota {
    let mut quota = Quota::new(0.0, false);
    for (id, answer) in exchanges {
        exchange(&mut quota, request(*id), answer, at(0));
    }
    quota
}

const fn held(reset: i64, next: i64) -> Admission {
    let (reset, next) = (at(reset), at(next));
    Admission::Held { reset, next }
}

fn caller(id: u64) -> Caller {
    Caller {
        request: request(id),
        call_began: at(0),
        deadline: Timestamp::NEVER,
        longest_wait: Duration::MAX,
        is_retry: false,
        is_replayable: true,
        is_repeatable: true,
    }
}

#[test]
fn beside_a_narrow_hold_one_other_request_goes_at_a_time() {
    let mut quota = after(&[(1, spent(60))]);
    assert_eq!(quota.admission(request(1), at(0)), held(60_000, 5000));
    assert_eq!(quota.admission(request(2), at(0)), Admission::Probe);
    quota.send(request(2), at(100));
    assert_eq!(
        quota.admission(request(3), at(100)),
        Admission::Undecided(at(5100))
    );
    assert_eq!(quota.admission(request(3), at(5100)), Admission::Probe);
}

#[test]
fn a_hold_is_wide_only_for_as_long_as_both_requests_were_told() {
    for (long, short) in [(1, 2), (2, 1)] {
        let wait = |id| throttled(if id == long { 600 } else { 3 });
        let mut quota = after(&[(1, wait(1)), (2, wait(2))]);
        assert_eq!(quota.admission(request(3), at(0)), held(3000, 3000));
        assert_eq!(quota.admission(request(short), at(3000)), Admission::Free);
        assert_eq!(
            quota.admission(request(long), at(3000)),
            held(600_000, 5000)
        );
    }
}

#[test]
fn a_hold_stays_wide_only_if_the_first_request_after_it_finds_no_more() {
    for (remaining, expected) in [(0, held(4000, 4000)), (1, Admission::Probe)] {
        let mut quota = after(&[(1, spent(2)), (2, spent(2))]);
        exchange(
            &mut quota,
            request(3),
            &served(Kind::Window, 5, remaining, 2),
            at(2000),
        );
        if remaining > 0 {
            exchange(&mut quota, request(4), &spent(2), at(2000));
        }
        assert_eq!(quota.admission(request(5), at(2000)), expected);
    }
}

#[test]
fn after_a_retry_after_one_request_goes_and_the_rest_half_a_second_later() {
    let mut quota = after(&[(1, throttled(2))]);
    assert_eq!(quota.admission(request(1), at(2000)), Admission::Free);
    quota.send(request(1), at(2000));
    assert_eq!(
        quota.admission(request(1), at(2499)),
        Admission::Undecided(at(2500))
    );
    assert_eq!(quota.admission(request(1), at(2500)), Admission::Free);
}

#[test]
fn a_request_that_was_already_in_flight_does_not_lift_a_retry_after() {
    let mut quota = after(&[]);
    let earlier = quota.send(request(1), at(0));
    exchange(&mut quota, request(1), &throttled(3), at(0));
    let answer = served(Kind::Window, 5, 4, 60);
    quota.finish(&earlier, Some(&answer), Timestamp::NEVER, at(10));
    assert_eq!(quota.admission(request(1), at(10)), held(3000, 3000));
}

#[test]
fn an_exempt_route_that_is_throttled_is_covered_again() {
    let mut quota = after(&[(1, throttled(60)), (2, throttled(60))]);
    let silent = Answer {
        readings: Vec::new(),
        ..spent(0)
    };
    exchange(&mut quota, request(100), &silent, at(5000));
    assert_eq!(quota.admission(request(101), at(5000)), Admission::Free);
    exchange(&mut quota, request(101), &throttled(55), at(5000));
    assert_eq!(quota.admission(request(3), at(5000)), Admission::Probe);
    quota.send(request(3), at(5000));
    assert_eq!(
        quota.admission(request(102), at(5000)),
        held(60_000, 15_000)
    );
}

#[test]
fn a_request_without_a_fingerprint_is_like_no_other() {
    let stream = Request {
        fingerprint: None,
        ..request(1)
    };
    let mut quota = after(&[]);
    exchange(&mut quota, stream, &throttled(3), at(0));
    assert_eq!(quota.admission(stream, at(0)), Admission::Free);
    exchange(&mut quota, stream, &throttled(3), at(0));
    assert_eq!(quota.admission(stream, at(0)), held(3000, 3000));
}

#[test]
fn what_a_request_costs_in_tokens_is_learned_from_the_readings() {
    // A hundred a second come back, so the margin is 300.
    let left = |tokens: u64| served(Kind::Tokens, 6000, tokens, (6000 - tokens) / 100);
    let mut quota = after(&[(1, left(4000)), (2, left(3000))]);
    for id in [3, 4] {
        assert_eq!(quota.admission(request(id), at(0)), Admission::Free);
        quota.send(request(id), at(0));
    }
    assert_eq!(
        quota.admission(request(5), at(0)),
        Admission::Undecided(at(3000))
    );
}

#[test]
fn a_probe_goes_to_the_first_waiter_that_loses_little_by_it() {
    for (retries, probe) in [([true, false, false], 1), ([true; 3], 0)] {
        let mut queue = Queue::new(after(&[(1, spent(60))]));
        let places = retries.map(|is_retry| {
            let caller = Caller {
                is_retry,
                ..caller(1)
            };
            queue.arrive(caller, || (), at(0)).unwrap_err().0
        });
        let sent = places.map(|place| queue.poll(place, at(5000)).is_ok());
        assert_eq!(sent, [0, 1, 2].map(|index| index == probe));
    }
}

#[test]
fn after_five_seconds_a_new_route_goes_before_those_that_are_known_to_be_spent() {
    for (reset, sent) in [(4, [true, false]), (5, [false, true])] {
        let mut queue = Queue::new(after(&[(1, spent(reset)), (2, spent(reset))]));
        let places = [3, 100].map(|id| queue.arrive(caller(id), || (), at(0)).unwrap_err().0);
        let now = at(reset as i64 * 1000);
        assert_eq!(places.map(|place| queue.poll(place, now).is_ok()), sent);
    }
}

#[test]
fn a_retry_keeps_the_place_of_its_call() {
    let mut queue = Queue::new(after(&[(1, spent(2))]));
    let places = [100, 50].map(|began| {
        let caller = Caller {
            call_began: at(began),
            ..caller(1)
        };
        queue.arrive(caller, || (), at(100)).unwrap_err().0
    });
    assert_eq!(
        places.map(|place| queue.poll(place, at(2000)).is_ok()),
        [false, true]
    );
}

#[test]
fn a_waiter_that_is_hurried_is_refused_and_one_that_leaves_gives_back_its_ticket() {
    let mut queue = Queue::new(after(&[(1, spent(2))]));
    let [first, second] = [(); 2].map(|()| queue.arrive(caller(1), || (), at(0)).unwrap_err().0);
    queue.hurry(second, at(500));
    let refusal = queue.poll(second, at(500)).unwrap().unwrap_err();
    assert_eq!(refusal, Duration::from_millis(1500));
    assert_eq!(queue.poll(second, at(2000)).ok().map(drop), None);
    assert_eq!(queue.quota().in_flight.len(), 1);
    queue.leave(first, at(2000));
    assert_eq!(queue.quota().in_flight.len(), 0);
}

#[test]
fn memory_is_bounded_whatever_the_server_says() {
    let (mut quota, mut random) = (after(&[]), fastrand::Rng::with_seed(1));
    let mut largest = [0; 2];
    for step in 0..10_000 {
        let mut answer = served(
            Kind::Window,
            random.u64(..),
            random.u64(..2),
            random.u64(..4000),
        );
        answer.bucket = Some(random.u64(..[3, u64::MAX][step % 2]));
        answer.readings[0].window = random.u64(..);
        answer.reply = [Reply::Served, Reply::Throttled][random.usize(..2)];
        answer.readings.truncate(random.usize(..3));
        exchange(
            &mut quota,
            request(random.u64(..)),
            &answer,
            at(step as i64),
        );
        if step % 100 == 0 {
            let half = &mut largest[step / 5000];
            *half = format!("{quota:?}").len().max(*half);
        }
    }
    assert!(
        largest[1] < largest[0] * 5 / 4 && largest[1] < 60_000,
        "{largest:?}"
    );
}
