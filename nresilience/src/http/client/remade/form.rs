//! A multipart form as a body, with the headers that name its boundary and its length.

use std::mem;

use futures_util::TryStreamExt;
use http::header::CONTENT_TYPE;
use http_body::Frame;
use http_body_util::StreamBody;
use reqwest::Client;
use reqwest::multipart::Form;

use super::Made;
use crate::http::transport::BoxError;

/// reqwest tells the length of a form only to a request of some client. Without an
/// `encoder`, the form goes without a length.
pub(super) fn encode(form: Form, encoder: Option<&Client>) -> Result<Made, BoxError> {
    let Some(encoder) = encoder else {
        let content_type = format!("multipart/form-data; boundary={}", form.boundary());
        let mut made = Made::of(StreamBody::new(form.into_stream().map_ok(Frame::data)));
        made.headers.insert(CONTENT_TYPE, content_type.try_into()?);
        return Ok(made);
    };
    let mut never_sent = encoder
        .post("http://form.invalid")
        .multipart(form)
        .build()?;
    let mut made = Made::of(never_sent.body_mut().take().unwrap_or_default());
    made.headers = mem::take(never_sent.headers_mut());
    Ok(made)
}
