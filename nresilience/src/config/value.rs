//! Values as people write them. Each may be text, as it is from an environment variable.

use std::time::Duration;

use super::suggest::{self, folded};
use super::tree::Value;
use crate::repeatable::Repeatable;
use crate::{Jitter, OnRejection, duration};

/// The error says what to write.
type Read<T> = Result<T, &'static str>;

impl Value {
    fn word(&self) -> String {
        match self {
            Self::Text(text) => folded(text),
            _ => String::new(),
        }
    }

    pub(super) fn float(&self) -> Read<f64> {
        match *self {
            Self::Integer(integer) => Ok(integer as f64),
            Self::Float(float) => Ok(float),
            _ => (self.word().parse()).map_err(|_| "write a plain number, such as 2 or 0.5"),
        }
    }

    pub(super) fn count(&self) -> Read<u32> {
        // "1.000" is one to some, and a thousand to others.
        let whole = match *self {
            Self::Integer(integer) => integer.try_into().ok(),
            _ => self.word().parse().ok(),
        };
        whole.ok_or("write a whole number up to 4294967295, with no sign, point or separator")
    }

    pub(super) fn flag(&self) -> Read<bool> {
        match (self, &*self.word()) {
            (Self::Flag(flag), _) => Ok(*flag),
            (_, "true" | "on" | "yes") => Ok(true),
            (_, "false" | "off" | "no") => Ok(false),
            _ => Err("write true or false"),
        }
    }

    pub(super) fn repeatable(&self) -> Read<Repeatable> {
        match self.flag() {
            Ok(flag) => Ok(Repeatable::from_bool(flag)),
            Err(_) if suggest::key(&self.word()) == "if_unsent" => Ok(Repeatable::IfUnsent),
            Err(_) => Err(r#"write true, false or "if_unsent""#),
        }
    }

    pub(super) fn duration(&self) -> Read<Duration> {
        match self {
            Self::Text(text) => duration::parse(text),
            Self::Integer(_) | Self::Float(_) => Err(
                r#"a bare number could be seconds or milliseconds: add the unit, as in "5s" or "250ms""#,
            ),
            _ => Err(r#"write a duration, such as "250ms" or "1.5s", or "none""#),
        }
    }

    pub(super) fn on_rejection(&self) -> Read<OnRejection> {
        match &*self.word() {
            "fail" => Ok(OnRejection::Fail),
            "wait" => Ok(OnRejection::Wait),
            _ => Err(r#"write "fail" or "wait""#),
        }
    }

    pub(super) fn jitter(&self) -> Read<Jitter> {
        match &*self.word() {
            "full" => Ok(Jitter::Full),
            "equal" => Ok(Jitter::Equal),
            "none" => Ok(Jitter::None),
            _ => Err(r#"write "full", "equal" or "none""#),
        }
    }
}
