//! A dependency that answers from a script, and notes when it was called.

use std::sync::Mutex;
use std::time::Duration;

use nresilience::{Classify, Failure, Policy, Verdict, VerdictKind};
use tokio::time::{Instant, sleep};

/// An error with any verdict, which says which request it answered.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("request {0} was {1}")]
pub struct Said(pub usize, pub Verdict);

impl Classify for Said {
    fn verdict(&self) -> Verdict {
        self.1
    }
}

/// One answer, and how long it takes.
#[derive(Clone, Copy, Debug)]
pub struct Step(Duration, Verdict);

/// Answers `verdict` after `millis`.
pub fn after(millis: u64, verdict: Verdict) -> Step {
    Step(Duration::from_millis(millis), verdict)
}

/// Never answers.
pub fn hang() -> Step {
    Step(Duration::MAX, Verdict::OK)
}

impl From<Verdict> for Step {
    fn from(verdict: Verdict) -> Self {
        Self(Duration::ZERO, verdict)
    }
}

/// Answers each request with the next step, and then repeats the last.
#[derive(Debug)]
pub struct Dependency {
    script: Vec<Step>,
    made: Instant,
    arrivals: Mutex<Vec<u64>>,
}

#[expect(clippy::missing_panics_doc, reason = "a panic here is a failed test")]
impl Dependency {
    /// A dependency with this script.
    pub fn new(script: impl IntoIterator<Item = impl Into<Step>>) -> Self {
        let script = script.into_iter().map(Into::into).collect();
        Self {
            script,
            made: Instant::now(),
            arrivals: Mutex::default(),
        }
    }

    /// A dependency with one answer.
    pub fn always(step: impl Into<Step>) -> Self {
        Self::new([step])
    }

    /// One request. Gives its number, from 1.
    ///
    /// # Errors
    ///
    /// The step's verdict, unless that is Ok.
    pub async fn request(&self) -> Result<usize, Said> {
        let number = {
            let mut arrivals = self.arrivals.lock().unwrap();
            arrivals.push(self.made.elapsed().as_millis() as u64);
            arrivals.len()
        };
        let Step(latency, verdict) = self.script[number.min(self.script.len()) - 1];
        match latency {
            Duration::ZERO => {}
            Duration::MAX => std::future::pending().await,
            latency => sleep(latency).await,
        }
        if verdict.kind() == VerdictKind::Ok {
            Ok(number)
        } else {
            Err(Said(number, verdict))
        }
    }

    /// One call under `policy`.
    ///
    /// # Errors
    ///
    /// The call's failure.
    pub async fn call(&self, policy: &Policy) -> Result<usize, Failure<Said>> {
        policy.run(|| self.request()).await
    }

    /// `count` calls under `policy`, one after another. Gives how many succeeded.
    pub async fn calls(&self, policy: &Policy, count: usize) -> usize {
        let mut succeeded = 0;
        for _ in 0..count {
            succeeded += usize::from(self.call(policy).await.is_ok());
        }
        succeeded
    }

    /// When each request arrived, in milliseconds since the dependency was made.
    pub fn arrivals(&self) -> Vec<u64> {
        self.arrivals.lock().unwrap().clone()
    }

    /// How many requests arrived.
    pub fn requests(&self) -> usize {
        self.arrivals.lock().unwrap().len()
    }
}
