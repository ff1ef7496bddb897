//! The deadline and criticality headers of an inbound request, against a second reader.
#![no_main]

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Request};
use nresilience::Deadline;
use nresilience::server::AmbientLayer;
use nresilience_fuzz::{headers, paused};
use tower_layer::Layer;
use tower_service::Service;

const MOST: Duration = Duration::from_secs(1 << 30);
const RESERVE: Duration = Duration::from_millis(5);

libfuzzer_sys::fuzz_target!(|lines: &[u8]| {
    let mut request = Request::new(());
    *request.headers_mut() = headers(&["deadline", "grpc-timeout", "criticality"], lines);
    let expected = (sent(request.headers()))
        .map(|sent| sent.saturating_sub(RESERVE))
        .fold(MOST, Duration::min);
    let mut service = AmbientLayer::new()
        .deadline_header(HeaderName::from_static("deadline"))
        .criticality_header(HeaderName::from_static("criticality"))
        .max_deadline(MOST)
        .reserve(RESERVE)
        .layer(TimeLeft);
    let Ok(left) = paused(async { service.call(request).await });
    assert_eq!(left, Some(expected));
});

fn sent(headers: &HeaderMap) -> impl Iterator<Item = Duration> {
    let count = |digits: &str| {
        let plain = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        plain.then(|| digits.parse().unwrap_or(u64::MAX))
    };
    headers.iter().filter_map(move |(name, value)| {
        let text = value.to_str().ok()?;
        match name.as_str() {
            "deadline" => count(text.trim()).map(Duration::from_millis),
            "grpc-timeout" if (2..=9).contains(&text.len()) => {
                let (digits, unit) = text.split_at(text.len() - 1);
                let nanos = [
                    1,
                    1_000,
                    1_000_000,
                    1_000_000_000,
                    60_000_000_000,
                    3_600_000_000_000,
                ];
                Some(Duration::from_nanos(nanos["numSMH".find(unit)?]) * count(digits)? as u32)
            }
            _ => None,
        }
    })
}

/// A handler that answers with the time that it was given.
struct TimeLeft;

impl Service<Request<()>> for TimeLeft {
    type Response = Option<Duration>;
    type Error = Infallible;
    type Future = Ready<Result<Option<Duration>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<()>) -> Self::Future {
        ready(Ok(Deadline::current().map(|deadline| deadline.time_left())))
    }
}
