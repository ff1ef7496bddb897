//! The request of a download, which can be sent again for the rest.

use std::time::Duration;

use http::{Extensions, HeaderMap};
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Error};

use crate::http::RequestOptions;
use crate::http::client::Opening;
use crate::sandbox::{self, SandboxRef};
use crate::timestamp::Timestamp;
use crate::{Criticality, drain, time};

/// A reopening waits between one and two of these, so that the downloads which one restart has
/// cut do not come back in one instant.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Source {
    client: ClientWithMiddleware,
    /// It has the URL before any redirect, which may have led to one that expires.
    request: Request,
    extensions: Extensions,
    criticality: Criticality,
    /// When the request's own timeout expires, which is for the whole download.
    expiry: Timestamp,
}

impl Source {
    pub(super) fn new(
        client: ClientWithMiddleware,
        request: Request,
        extensions: Extensions,
    ) -> Self {
        let expiry =
            (request.timeout()).map_or(Timestamp::NEVER, |timeout| time::now().plus(*timeout));
        Self {
            client,
            request,
            extensions,
            criticality: Criticality::current(),
            expiry,
        }
    }

    /// Sends the request, with `headers` in place of its own of those names.
    pub(super) async fn open(
        &self,
        opening: Opening,
        headers: HeaderMap,
    ) -> Result<Response, Error> {
        let Some(mut request) = self.request.try_clone() else {
            return Err(super::unfit(
                "`download` takes no request with a streaming body".into(),
            ));
        };
        request.headers_mut().extend(headers);
        if let (Opening::AfterCut, Some(timeout)) = (opening, request.timeout_mut()) {
            *timeout = self.expiry.since(time::now());
        }
        let mut extensions = self.extensions.clone();
        extensions
            .get_or_insert_default::<RequestOptions>()
            .download = Some(opening);
        let sending = self
            .client
            .execute_with_extensions(request, &mut extensions);
        self.criticality.scope(sending).await
    }

    /// Waits until it may be opened again. Says `false` if it may not be.
    pub(super) async fn pause(&self) -> bool {
        let until = match SandboxRef::current().skips_delays() {
            true => time::now(),
            false => time::now().plus(PAUSE.mul_f64(1.0 + sandbox::random())),
        };
        let next_drain = drain::next_drain();
        until < self.expiry
            && !drain::is_draining()
            && time::timeout_at(until, next_drain).await.is_none()
    }
}
