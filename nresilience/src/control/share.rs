//! Letting a share of requests through, evenly spaced.

#[derive(Clone, Copy, Debug)]
pub(super) struct Spacer {
    credit: f64,
}

impl Spacer {
    /// A spacer that lets its first request through.
    pub(super) const fn new() -> Self {
        Self { credit: 1.0 }
    }

    pub(super) fn admits(&mut self, share: f64) -> bool {
        let admitted = self.credit >= 1.0 - 1e-9;
        self.credit += share - f64::from(u8::from(admitted));
        admitted
    }
}
