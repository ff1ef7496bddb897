//! Scenarios and traces as text.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use crate::dependency::HEALTHY;
use crate::scenario::{Extra, Form, Kind, Scenario, Step};
use crate::trace::{Part, Trace};

/// The program, and then only what the program uses.
impl Display for Scenario {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        step(f, &self.program, 1)?;
        let calls = || self.program.calls();
        for policy in BTreeSet::from_iter(calls().map(|call| call.policy)) {
            writeln!(f, "p{policy}: {:?}", self.policies[policy])?;
        }
        for limiter in BTreeSet::from_iter(calls().filter_map(|call| call.limiter)) {
            writeln!(f, "l{limiter}: {:?}", self.limiters[limiter])?;
        }
        for (index, dependency) in self.dependencies.iter().enumerate() {
            if !self.program.has(|kind| kind == Kind::Send(index)) {
                continue;
            }
            let about = if dependency.varies { "about " } else { "" };
            write!(f, "d{index}: answers in {about}{:?}", dependency.latency)?;
            for &(from, condition) in &dependency.timeline {
                match condition == HEALTHY {
                    true => write!(f, "; healthy from {from:?}")?,
                    false => write!(f, "; {condition:?} from {from:?}")?,
                }
            }
            writeln!(f)?;
        }
        match self.traffic[..] {
            [(_, first), .., (_, last)] => {
                let count = self.traffic.len();
                writeln!(f, "{count} requests, from {first:?} to {last:?}")
            }
            _ => writeln!(f, "one request"),
        }
    }
}

fn step(f: &mut Formatter<'_>, this: &Step, depth: usize) -> fmt::Result {
    write!(f, "{:1$}#{2} ", "", 2 * depth, this.id)?;
    match this.kind {
        Kind::Send(dependency) => write!(f, "Send to d{dependency}")?,
        Kind::Call(call) => {
            write!(f, "Call under p{}", call.policy)?;
            if call.form != Form::Plain {
                write!(f, ", {:?}", call.form)?;
            }
            if let Some(limiter) = call.limiter {
                write!(f, ", limited by l{limiter}")?;
            }
            match call.extra {
                Some(Extra::Repeatable(value)) => write!(f, ", repeatable: {value:?}")?,
                Some(Extra::Fallback) => write!(f, ", with a fallback")?,
                None => {}
            }
        }
        kind => write!(f, "{kind:?}")?,
    }
    writeln!(f)?;
    (this.children.iter()).try_for_each(|child| step(f, child, depth + 1))
}

/// All that one request did.
pub(crate) fn request(trace: &Trace, number: usize) -> impl Display {
    fmt::from_fn(move |f| {
        let requests = trace.requests().filter(|span| span.request == number);
        for span in requests.flat_map(|request| trace.within(request)) {
            write!(f, "{:1$}", "", 2 + 2 * trace.around(span).count())?;
            match span.part {
                Part::Request => write!(f, "request {number}")?,
                Part::Task { .. } => write!(f, "task")?,
                Part::Call(call) => write!(f, "#{} call under p{}", span.step, call.policy)?,
                Part::Body {
                    target: Some(target),
                    ..
                } => write!(f, "body for target {target}")?,
                Part::Body { .. } => write!(f, "body")?,
                Part::Send(reply) => write!(f, "#{} send, for {reply:?}", span.step)?,
            }
            let (began, ended) = (span.began.time, span.ended.time);
            write!(f, ", {began:?} to {ended:?}: {:?}", span.outcome)?;
            for progress in &span.progress {
                write!(f, ", progress at {:?}", progress.time)?;
            }
            for (at, reason) in &span.waits {
                write!(f, ", waits for {reason:?} from {:?}", at.time)?;
            }
            if !span.items.is_empty() {
                write!(f, ", items {:?}", span.items)?;
            }
            if let Some(safeguard) = span.safeguard {
                write!(f, ", {safeguard}")?;
            }
            match span.reason {
                Some(reason) => writeln!(f, " ({reason})")?,
                None => writeln!(f)?,
            }
        }
        Ok(())
    })
}
