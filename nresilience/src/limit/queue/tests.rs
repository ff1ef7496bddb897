use super::*;

/// This many permits are free, and one more comes each second.
struct Free(u64);

impl Count for Free {
    fn next_try(&mut self, assigned: u64, weight: u32, now: Timestamp) -> Option<Duration> {
        self.least_wait(assigned, weight, now)
    }

    fn least_wait(&mut self, ahead: u64, weight: u32, _: Timestamp) -> Option<Duration> {
        Some(Duration::from_secs(
            (ahead + u64::from(weight)).saturating_sub(self.0),
        ))
    }
}

fn at(millis: i64) -> Timestamp {
    Timestamp(millis * 1_000_000)
}

fn ticket(number: u64) -> Ticket {
    Ticket {
        number,
        issued: at(0),
    }
}

fn alarm(queue: &mut Queue, number: u64, now: i64) -> i64 {
    match queue.poll(ticket(number), 1, Waker::noop(), &mut Free(0), at(now)) {
        Turn::Waiting { alarm, .. } => alarm.0 / 1_000_000,
        Turn::Assigned => panic!("nothing is free"),
    }
}

#[test]
fn an_older_waiter_takes_over_the_permits_of_a_younger() {
    let (mut queue, count) = (Queue::new(), &mut Free(3));
    let mut enter = |number, weight| queue.enter(ticket(number), weight, count, at(0));
    assert_eq!([enter(2, 1), enter(3, 2), enter(1, 2)], [true; 3]);
    assert_eq!([enter(2, 1), enter(3, 2)], [true, false]);
}

#[test]
fn the_weight_ahead_falls_as_others_leave() {
    let mut queue = Queue::new();
    for number in [1, 2, 5] {
        queue.enter(ticket(number), 4, &mut Free(0), at(0));
    }
    let ahead = |queue: &Queue| [3, 5, 6].map(|number| queue.weight_ahead(ticket(number), at(0)));
    assert_eq!(ahead(&queue), [8, 8, 12]);
    queue.leave(ticket(1));
    assert_eq!(ahead(&queue), [4, 4, 8]);
}

#[test]
fn an_assigned_permit_lapses_with_its_place_unless_it_is_held() {
    for (held_until, lapses) in [(0, 10), (100, 110)] {
        let (mut queue, count) = (Queue::new(), &mut Free(1));
        assert!(queue.take_place(ticket(1), 1) && queue.enter(ticket(1), 1, count, at(0)));
        queue.hold(ticket(1), at(held_until));
        let mut spare = |now| (queue.has_spare(1, count, at(now)), queue.places());
        assert_eq!([spare(lapses - 1), spare(lapses)], [(false, 1), (true, 0)]);
    }
}

#[test]
fn a_waiter_behind_a_stalled_one_looks_ever_less_often() {
    let mut queue = Queue::new();
    let (mut now, mut alarms) = (0, Vec::new());
    for _ in 0..5 {
        alarm(&mut queue, 1, now);
        now = alarm(&mut queue, 2, now);
        alarms.push(now);
    }
    assert_eq!(alarms, [1010, 2000, 2010, 4020, 8040]);
}
