//! A result may borrow from what `&mut self` merely refers to.

use std::io;

use nresilience::resilient;

struct Words<'a>(std::str::Split<'a, char>);

impl<'a> Words<'a> {
    #[resilient]
    async fn word(&mut self) -> io::Result<Option<&'a str>> {
        Ok(self.0.next())
    }
}

#[tokio::test]
async fn runs() {
    assert_eq!(Words("a b".split(' ')).word().await.unwrap(), Some("a"));
}
