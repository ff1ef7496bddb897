use std::io;

use nresilience::{Attempt, Limiter, Verdict, resilient};

static SLOTS: Limiter = Limiter::concurrency(2);

fn admit(attempt: &Attempt) -> Verdict {
    attempt
        .previous()
        .map_or(Verdict::OK, |_| Verdict::refused())
}

struct Journal(Vec<u8>);

trait Append {
    fn append(&mut self, bytes: &[u8]) -> io::Result<usize>;
}

impl Append for Journal {
    #[resilient(policy = "http", admit = admit, limit = SLOTS, key = bytes.len(), fallback = |_| Ok(0))]
    fn append(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        io::Write::write(&mut self.0, bytes)
    }
}

#[resilient]
fn letters(word: &str) -> Result<impl Iterator<Item = char>, Box<dyn std::error::Error>> {
    word.parse::<String>()?;
    Ok(word.chars())
}

#[resilient(before_attempt = || drop(std::rc::Rc::new(())), on_retry = |_, _| ())]
fn first<T: Clone>(items: Vec<T>) -> io::Result<T> {
    let first = items.into_iter().next();
    first.ok_or_else(|| io::ErrorKind::NotFound.into())
}

#[test]
fn it_needs_no_runtime() {
    assert_eq!(Journal(Vec::new()).append(b"ab").unwrap(), 2);
    assert_eq!(letters("abc").unwrap().count(), 3);
    assert_eq!(first(vec![7]).unwrap(), 7);
}
