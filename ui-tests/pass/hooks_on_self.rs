//! Hooks that are methods, under `&self` and `&mut self`.

use std::io;

use nresilience::{Verdict, resilient};

struct Client(u8);

impl Client {
    fn gate() -> Verdict {
        Verdict::OK
    }

    async fn reconnect(&mut self) {
        tokio::task::yield_now().await;
        self.0 += 1;
    }

    #[resilient(admit = Self::gate, before_attempt = || self.reconnect(), key = self.0, fallback = |_| Ok(self.0))]
    async fn fetch(&mut self) -> io::Result<u8> {
        Ok(self.0)
    }
}

#[tokio::test]
async fn runs() {
    assert_eq!(Client(6).fetch().await.unwrap(), 7);
}
