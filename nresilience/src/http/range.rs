//! Asking for the rest of a body, and knowing that an answer is that rest (RFC 9110, 13.1.5 and 14).

use std::time::Duration;

use http::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, IF_RANGE, LAST_MODIFIED, RANGE,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::time;

/// A date of modification is a strong validator only if the response is this much younger. A
/// second would do if both came from one clock, which a client cannot know.
const SETTLED: Duration = Duration::from_secs(60);

/// What is still to come of one version of a resource.
pub(crate) struct Remainder {
    validator: (HeaderName, HeaderValue),
    encoding: Option<HeaderValue>,
    /// The offset of the next byte.
    next: u64,
    /// The offset after the last byte that is wanted.
    end: Option<u64>,
    total: Option<u64>,
}

/// Why a body cannot go on.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error("the response is neither a whole body nor one range of it")]
    NotOneRange,
    #[error("the response has no strong `ETag` or `Last-Modified`")]
    NoValidator,
    #[error("the resource has changed")]
    Changed,
    #[error("the server did not answer with the range that was asked for")]
    OtherRange,
    #[error("the server sent more than it announced")]
    TooLong,
}

/// What an answer has of a [`Remainder`].
#[derive(Debug, Eq, PartialEq)]
pub(crate) enum Rest {
    /// Its body goes on from the next byte.
    Follows,
    /// The cut came after the last byte.
    Nothing,
}

impl Remainder {
    /// All the body of a response. `length` is what its body says of itself.
    pub(crate) fn of(
        status: StatusCode,
        headers: &HeaderMap,
        length: Option<u64>,
    ) -> Result<Self, Mismatch> {
        let (next, end, total) = match (status, content_range(headers)) {
            (StatusCode::OK, _) => {
                let length = length.or_else(|| content_length(headers));
                (0, length, length)
            }
            (StatusCode::PARTIAL_CONTENT, Some((Some((start, end)), total))) => {
                (start, Some(end), total)
            }
            _ => return Err(Mismatch::NotOneRange),
        };
        Ok(Self {
            validator: strong_validator(headers).ok_or(Mismatch::NoValidator)?,
            encoding: encoding(headers).cloned(),
            next,
            end,
            total,
        })
    }

    /// How many bytes it has, if that is known.
    pub(crate) fn length(&self) -> Option<u64> {
        self.end.map(|end| end - self.next)
    }

    /// `bytes` more have come.
    pub(crate) fn advance(&mut self, bytes: usize) -> Result<(), Mismatch> {
        let next = self.next.checked_add(bytes as u64);
        let fits = |next: &u64| self.end.is_none_or(|end| *next <= end);
        self.next = next.filter(fits).ok_or(Mismatch::TooLong)?;
        Ok(())
    }

    /// The headers that ask for it, while it is not empty.
    pub(crate) fn request(&self) -> HeaderMap {
        let range = match self.end.filter(|end| Some(*end) != self.total) {
            Some(end) => format!("bytes={}-{}", self.next, end - 1),
            None => format!("bytes={}-", self.next),
        };
        let range = HeaderValue::try_from(range).expect("digits are valid in a header");
        HeaderMap::from_iter([(RANGE, range), (IF_RANGE, self.validator.1.clone())])
    }

    /// Checks the answer to its [`request`](Self::request), and learns a length that was not known.
    pub(crate) fn accept(
        &mut self,
        status: StatusCode,
        headers: &HeaderMap,
        length: Option<u64>,
    ) -> Result<Rest, Mismatch> {
        let (name, ours) = &self.validator;
        let is_same = headers.get(name).map(|theirs| theirs == ours);
        let (span, total) = content_range(headers).unwrap_or_default();
        let is_resized = self.total.is_some() && total.is_some() && total != self.total;
        if is_same == Some(false) || is_resized {
            return Err(Mismatch::Changed);
        }
        if status == StatusCode::RANGE_NOT_SATISFIABLE
            && self.end.is_none()
            && total == Some(self.next)
        {
            return Ok(Rest::Nothing);
        }
        let Some((start, end)) = span.filter(|_| status == StatusCode::PARTIAL_CONTENT) else {
            return Err(Mismatch::OtherRange);
        };
        is_same.ok_or(Mismatch::NoValidator)?;
        let wanted_end = self.end.or(total);
        // A client that decompresses a body removes its length and its encoding. So if no length
        // was known, only one that fits the range shows that the offsets count the same bytes.
        let has_its_length = match length.or_else(|| content_length(headers)) {
            Some(length) => length == end - start,
            None => self.end.is_some(),
        };
        let fits = start == self.next
            && wanted_end.is_some_and(|wanted| end <= wanted)
            && (self.total.is_none() || total == self.total)
            && has_its_length
            && encoding(headers) == self.encoding.as_ref();
        if !fits {
            return Err(Mismatch::OtherRange);
        }
        (self.end, self.total) = (wanted_end, total);
        Ok(Rest::Follows)
    }
}

/// A date may stand in only for an entity tag that is absent, and not for a weak one.
fn strong_validator(headers: &HeaderMap) -> Option<(HeaderName, HeaderValue)> {
    if let Some(tag) = headers.get(ETAG) {
        return matches!(tag.as_bytes(), [b'"', .., b'"']).then(|| (ETAG, tag.clone()));
    }
    let date = |name| httpdate::parse_http_date(time::text(headers, name)?).ok();
    let age = date(DATE)?.duration_since(date(LAST_MODIFIED)?).ok()?;
    let modified = headers.get(LAST_MODIFIED).filter(|_| age >= SETTLED)?;
    Some((LAST_MODIFIED, modified.clone()))
}

fn encoding(headers: &HeaderMap) -> Option<&HeaderValue> {
    (headers.get(CONTENT_ENCODING))
        .filter(|name| !name.as_bytes().eq_ignore_ascii_case(b"identity"))
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    offset(time::text(headers, CONTENT_LENGTH)?)
}

/// The offsets of the first byte and after the last.
type Span = (u64, u64);

/// The span and the total length in `bytes 10-19/100`. Either may be `*`.
fn content_range(headers: &HeaderMap) -> Option<(Option<Span>, Option<u64>)> {
    let (unit, range) = time::text(headers, CONTENT_RANGE)?.split_once(' ')?;
    let (span, total) = range
        .split_once('/')
        .filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
    let total = match total {
        "*" => None,
        total => Some(offset(total)?),
    };
    if span == "*" {
        return Some((None, total));
    }
    let (first, last) = span.split_once('-')?;
    let (start, end) = (offset(first)?, offset(last)?.checked_add(1)?);
    (start < end && total.is_none_or(|total| end <= total)).then_some((Some((start, end)), total))
}

fn offset(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAG: (&str, &str) = ("etag", "\"a\"");

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        let parse = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        pairs.iter().map(parse).collect()
    }

    #[test]
    fn only_a_valid_range_of_bytes_is_read() {
        for (text, expected) in [
            ("bytes 10-19/100", Some((Some((10, 20)), Some(100)))),
            ("Bytes 0-0/*", Some((Some((0, 1)), None))),
            ("bytes */7", Some((None, Some(7)))),
            ("bytes 19-10/100", None),
            ("bytes 10-100/100", None),
            ("bytes +1-2/3", None),
            ("bytes 0-18446744073709551615/*", None),
            ("items 0-1/2", None),
            ("bytes", None),
        ] {
            assert_eq!(
                content_range(&headers(&[("content-range", text)])),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn a_date_is_strong_only_when_it_is_a_minute_old_and_there_is_no_tag() {
        let modified = ("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT");
        let (soon, later) = (
            ("date", "Mon, 01 Jan 2024 00:00:59 GMT"),
            ("date", "Mon, 01 Jan 2024 00:01:00 GMT"),
        );
        for (pairs, expected) in [
            (&[TAG, modified, later][..], Some(ETAG)),
            (&[modified, later], Some(LAST_MODIFIED)),
            (&[modified, soon], None),
            (&[modified], None),
            (&[("etag", "W/\"a\""), modified, later], None),
            (&[("etag", "\"")], None),
        ] {
            let name = strong_validator(&headers(pairs)).map(|(name, _)| name);
            assert_eq!(name, expected, "{pairs:?}");
        }
    }

    #[test]
    fn an_answer_must_have_the_validator_the_offset_the_total_and_the_encoding() {
        use Mismatch::*;
        let range = |text| ("content-range", text);
        let rest = range("bytes 10-99/100");
        for (known, status, pairs, length, expected) in [
            (Some(100), 206, &[TAG, rest][..], None, Ok(Rest::Follows)),
            (
                Some(100),
                206,
                &[TAG, range("bytes 10-19/100")],
                Some(10),
                Ok(Rest::Follows),
            ),
            (
                Some(100),
                206,
                &[("etag", "\"b\""), rest],
                None,
                Err(Changed),
            ),
            (Some(100), 206, &[rest], None, Err(NoValidator)),
            (
                Some(100),
                206,
                &[TAG, range("bytes 10-99/101")],
                None,
                Err(Changed),
            ),
            (
                Some(100),
                206,
                &[TAG, range("bytes 10-99/*")],
                None,
                Err(OtherRange),
            ),
            (
                Some(100),
                206,
                &[TAG, range("bytes 9-99/100")],
                None,
                Err(OtherRange),
            ),
            (Some(100), 206, &[TAG, rest], Some(89), Err(OtherRange)),
            (
                Some(100),
                206,
                &[TAG, rest, ("content-encoding", "gzip")],
                None,
                Err(OtherRange),
            ),
            (Some(100), 200, &[TAG, rest], None, Err(OtherRange)),
            (Some(100), 416, &[range("bytes */10")], None, Err(Changed)),
            (None, 206, &[TAG, rest], Some(90), Ok(Rest::Follows)),
            (None, 206, &[TAG, rest], None, Err(OtherRange)),
            (None, 416, &[range("bytes */10")], None, Ok(Rest::Nothing)),
            (None, 416, &[range("bytes */9")], None, Err(OtherRange)),
        ] {
            let mut remainder = Remainder::of(StatusCode::OK, &headers(&[TAG]), known).unwrap();
            remainder.advance(10).unwrap();
            let status = StatusCode::from_u16(status).unwrap();
            assert_eq!(
                remainder.accept(status, &headers(pairs), length),
                expected,
                "{status} {pairs:?}"
            );
        }
    }
}
