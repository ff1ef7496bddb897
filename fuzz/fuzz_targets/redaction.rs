//! The text of an error as an event shows it. NUL bytes separate the parts of a URL.
#![no_main]

use std::cell::RefCell;
use std::{fmt, io};

use nresilience::{Event, Policy};
use nresilience_fuzz::paused;

/// Stands for a secret. It is taken out of the input.
const SECRET: char = '§';

libfuzzer_sys::fuzz_target!(|text: &str| {
    let text = text.replace(SECRET, "");
    let whole = shown(vec![text.clone()]);
    assert_eq!(shown(text.chars().map(String::from).collect()), whole);
    assert!(text.contains("://") || whole == text);
    let mut original = text.chars();
    assert!(whole.chars().all(|kept| original.any(|c| c == kept)));

    let [before, password, path, after] = text.splitn(4, '\0').collect::<Vec<_>>()[..] else {
        return;
    };
    // After an `@`, what comes before a space reads as a whole URL.
    let password = match password.contains('@') || password.len() > 200 {
        true => password.replace(char::is_whitespace, ""),
        false => password.to_owned(),
    };
    let path = path.replace(char::is_whitespace, "");
    let url = format!("https://{SECRET}:{SECRET}{password}{SECRET}@host:81/{SECRET}{path}{SECRET}");
    let redacted = shown(vec![format!("{before} ({url}) {after}")]);
    // A URL before this one may seem to stop in a password, and take this one for its rest.
    let is_clear =
        !password.contains(['/', '?', '#']) && !path.contains('@') && !before.contains("://");
    assert!(!is_clear || redacted.contains(" (https://host:81) "));
    assert!(!redacted.contains(SECRET), "{redacted}");
});

thread_local!(static SHOWN: RefCell<Option<String>> = const { RefCell::new(None) });

/// What a listener sees of an error that displays itself in these pieces.
fn shown(pieces: Vec<String>) -> String {
    fn listen(event: &Event<'_>) {
        if let Some(error) = event.error_text() {
            SHOWN.set(Some(error.to_string()));
        }
    }
    static HEARD: Policy = Policy::builder().attempts(1).on_event(listen).build();
    let fail = || async { Err::<(), _>(io::Error::other(Pieces(pieces.clone()))) };
    paused(async { HEARD.run(fail).await }).unwrap_err();
    SHOWN.take().expect("an event has the error")
}

#[derive(Debug)]
struct Pieces(Vec<String>);

impl fmt::Display for Pieces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| f.write_str(piece))
    }
}

impl std::error::Error for Pieces {}
