//! The bucket under which each route was last seen.

use super::BucketName;

const MOST_ROUTES: usize = 64;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Route {
    pub(super) bucket: BucketName,
    /// Whether its requests count against that bucket.
    pub(super) is_metered: bool,
}

/// The one that was seen last is last.
#[derive(Debug, Default)]
pub(super) struct Routes(Vec<(u64, Route)>);

impl Routes {
    pub(super) fn get(&self, id: u64) -> Option<Route> {
        self.position(id).map(|index| self.0[index].1)
    }

    pub(super) fn insert(&mut self, id: u64, route: Route) {
        let oldest = (self.0.len() == MOST_ROUTES).then_some(0);
        if let Some(index) = self.position(id).or(oldest) {
            self.0.remove(index);
        }
        self.0.push((id, route));
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.0.iter().rposition(|(known, _)| *known == id)
    }
}
