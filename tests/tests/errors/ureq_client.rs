//! ureq against servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use nresilience::http::ResponseExt;
use nresilience::ureq::without_redirects;
use nresilience::{Classify, Error, ErrorKind, Policy, Verdict, resilient};
use nresilience_tests::{ms, secs};
use serde_json::Value;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::typestate::AgentScope;

use crate::with_proof;

fn config() -> ConfigBuilder<AgentScope> {
    Agent::config_builder().proxy(None)
}

fn agent() -> Agent {
    config().build().into()
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    (listener, url)
}

/// A URL at which nothing listens.
fn closed() -> String {
    listen().1
}

/// The URL of a server that gives each answer on a connection of its own, and then stops.
fn serve<A: Into<Vec<u8>>>(answers: impl IntoIterator<Item = A>) -> String {
    let (listener, url) = listen();
    let answers: Vec<Vec<u8>> = answers.into_iter().map(A::into).collect();
    thread::spawn(move || {
        for answer in answers {
            let (mut socket, _) = listener.accept().unwrap();
            let mut lines = BufReader::new(&socket).lines();
            while !lines.next().unwrap().unwrap().is_empty() {}
            socket.write_all(&answer).unwrap();
            socket.shutdown(std::net::Shutdown::Write).unwrap();
            _ = socket.read_to_end(&mut Vec::new());
        }
    });
    url
}

fn answer(status: u16, headers: &str) -> String {
    format!("HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: 0\r\n\r\n")
}

#[test]
fn a_status_has_its_verdict_and_proof_only_without_redirects() {
    for (status, verdict) in [
        (404, Verdict::PERMANENT),
        (429, Verdict::throttled().not_carried_out()),
        (501, Verdict::PERMANENT),
        (503, Verdict::TRANSIENT),
    ] {
        let error = agent().get(serve([answer(status, "")])).call().unwrap_err();
        assert_eq!(with_proof(error.verdict()), (verdict, false));
        assert_eq!(with_proof(without_redirects(&error)), with_proof(verdict));
        assert_eq!(anyhow::Error::new(error).verdict(), verdict);
    }
}

#[test]
fn a_failed_exchange_is_transient_and_a_mistake_is_permanent() {
    let (_silent, url) = listen();
    let impatient: Agent = config().timeout_global(Some(ms(20))).build().into();
    let get = |url: String| agent().get(url).call().unwrap_err();
    for (error, verdict) in [
        (get(closed()), Verdict::TRANSIENT.not_carried_out()),
        (impatient.get(url).call().unwrap_err(), Verdict::TRANSIENT),
        (get(serve([""])), Verdict::TRANSIENT),
        (get(serve(["SSH-2.0\r\n\r\n"])), Verdict::PERMANENT),
        (get("/no/host".to_owned()), Verdict::PERMANENT),
    ] {
        assert_eq!(with_proof(error.verdict()), (verdict, false), "{error:?}");
        assert_eq!(
            with_proof(without_redirects(&error)),
            with_proof(verdict),
            "{error:?}"
        );
    }
}

#[test]
fn a_body_that_is_cut_is_transient_and_one_that_does_not_decode_is_not() {
    const GZIP: &str = "content-encoding: gzip\r\ncontent-length: 12";
    for (headers, body, verdict) in [
        ("content-length: 9", &b"[1,"[..], Verdict::TRANSIENT),
        (
            "transfer-encoding: chunked",
            b"3\r\n[1,\r\n",
            Verdict::TRANSIENT,
        ),
        (GZIP, b"\x1f\x8b\x08", Verdict::TRANSIENT),
        (GZIP, b"not gzip yet", Verdict::PERMANENT),
        ("content-length: 3", b"[1,", Verdict::PERMANENT),
    ] {
        let head = format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n");
        let url = serve([[head.as_bytes(), body].concat()]);
        let mut response = agent().get(url).call().unwrap();
        let error = response.body_mut().read_json::<Value>().unwrap_err();
        assert_eq!(with_proof(error.verdict()), (verdict, false), "{error:?}");
    }
}

#[test]
fn a_write_that_was_redirected_is_not_sent_again() {
    let policy = Policy::builder()
        .repeatable_if_unsent()
        .no_backoff()
        .build();
    let redirect = |to: String| serve([answer(303, &format!("location: {to}\r\n"))]);
    for target in [closed(), serve([answer(429, "")])] {
        let url = redirect(target);
        let failure = policy.run_blocking(|| agent().post(&url).send_empty());
        assert_eq!(failure.unwrap_err().attempt_count(), 1);
    }

    let lenient: Agent = config().http_status_as_error(false).build().into();
    let url = redirect(serve([answer(429, "retry-after: 7\r\n")]));
    let response = lenient.post(url).send_empty().unwrap();
    let expected = (Verdict::throttled().after(secs(7)), false);
    assert_eq!(with_proof(response.verdict()), expected);
    assert_eq!(
        with_proof(response.ensure_success().unwrap_err().verdict()),
        expected
    );
}

#[test]
fn a_blocking_function_may_return_its_error() {
    #[resilient(backoff(transient_base = "1ms"))]
    fn get(url: &str) -> Result<u16, ureq::Error> {
        Ok(agent().get(url).call()?.status().as_u16())
    }
    assert_eq!(
        get(&serve([answer(503, ""), String::new(), answer(204, "")])).unwrap(),
        204
    );

    let refusal = anyhow::Error::new(ureq::Error::from(Error::refused("lock", None)));
    assert_eq!(refusal.verdict(), Verdict::refused());
    assert_eq!(Error::find(&refusal).unwrap().kind(), ErrorKind::Refused);
}
