//! The rules that the settings written in one place must keep. Those of a control's
//! own keys are beside that control.

use crate::control::is_zero;
use crate::control::saturation::LEAST_LAG;
use crate::invalid::Problems;
use crate::repeatable::Repeatable;
use crate::settings::{Layer, Overrides, exceeds, finite};

impl Layer {
    /// Checks what is written here, given that it will lie over `base`.
    pub(crate) const fn check(&self, base: &Self, problems: &mut Problems) {
        let merged = self.over(base);
        self.call.check(problems);
        if let Some(budget) = self.budget.get() {
            budget.check(problems);
        }
        if let (Some(breaker), Some(merged)) = (self.breaker.get(), merged.breaker.get()) {
            breaker.check(merged, problems);
        }
        let one_attempt = matches!(self.call.attempts, Some(1));
        let unrepeatable = matches!(
            self.call.repeatable,
            Some(Repeatable::Never | Repeatable::IfUnsent)
        );
        if let Some(hedge) = self.hedge.get() {
            hedge.check(problems);
            problems.add_if(
                one_attempt,
                "hedge",
                "a hedge is a second attempt: raise `attempts` to at least 2, or remove `hedge`",
            );
            problems.add_if(
                unrepeatable,
                "hedge",
                "a hedge does the work twice, which needs `repeatable = true`: remove `hedge` or `repeatable`",
            );
        }
        if let Some(ceiling) = self.ceiling.get() {
            ceiling.check(problems);
            problems.add_if(
                one_attempt,
                "ceiling",
                "`ceiling` cuts an attempt only when a retry follows: raise `attempts` to at least 2, or remove `ceiling`",
            );
            problems.add_if(
                unrepeatable,
                "ceiling",
                "`ceiling` cuts an attempt only to repeat it, which needs `repeatable = true`: remove `ceiling` or `repeatable`",
            );
        }
        let gates = matches!(self.ambient_criticality, Some(true));
        problems.add_if(
            gates && one_attempt,
            "ambient_criticality",
            "`ambient_criticality` only limits retries and hedges, and one attempt has neither: raise `attempts`, or remove it and shed in `admit`",
        );
        problems.add_if(
            gates && !one_attempt && !merged.budget.is_on() && !merged.hedge.is_on(),
            "ambient_criticality",
            "`ambient_criticality` only limits the budget and hedges, and both are off: turn one on, or remove it and shed in `admit`",
        );
        problems.add_if(
            matches!(self.max_keys, Some(0)),
            "max_keys",
            "`max_keys` must be at least 1",
        );
        problems.add_if(
            exceeds(Some(LEAST_LAG), self.max_runtime_lag),
            "max_runtime_lag",
            r#"`max_runtime_lag` must be at least 5 ms, since even an idle runtime's timers are a little late; "50ms" suits most programs"#,
        );
    }
}

impl Overrides {
    /// Panics with the first problem that blames `key`.
    #[track_caller]
    pub const fn __check(&self, key: &str) {
        let mut problems = Problems::new();
        self.check(&mut problems);
        problems.refuse(Some(key));
    }

    const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            matches!(self.attempts, Some(0)),
            "attempts",
            "`attempts` counts the first attempt too, so it must be at least 1; 1 means no retries",
        );
        problems.add_if(
            is_zero(self.deadline),
            "deadline",
            r#"a zero `deadline` fails every call; for no deadline write "none", or `Duration::MAX`"#,
        );
        problems.add_if(
            is_zero(self.attempt_timeout),
            "attempt_timeout",
            r#"a zero `attempt_timeout` fails every attempt; for no timeout write "none", or `Duration::MAX`"#,
        );
        problems.add_if(
            is_zero(self.idle_timeout),
            "idle_timeout",
            r#"a zero `idle_timeout` fails every body; for no timeout write "none", or `Duration::MAX`"#,
        );
        problems.add_if(
            exceeds(finite(self.attempt_timeout), self.deadline) && !is_zero(self.deadline),
            "attempt_timeout",
            "`attempt_timeout` is longer than `deadline`, so it never applies: shorten it, remove it, or lengthen `deadline`",
        );
        problems.add_if(
            is_zero(self.reset_after),
            "reset_after",
            r#"a zero `reset_after` retries for ever with no backoff: give the time after which a connection counts as healthy, such as "1m""#,
        );
        problems.add_if(
            matches!(self.spans, Some(true)) && !cfg!(feature = "tracing"),
            "spans",
            "`spans` needs the `tracing` feature of nresilience: turn that on, or remove `spans`",
        );
        self.backoff.check(problems);
    }
}
