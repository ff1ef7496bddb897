//! The listeners of a policy.

use crate::Event;
use crate::invalid::Problems;

const ROOM: usize = 8;

type Function = fn(&Event<'_>);
type Closure = Box<dyn Fn(&Event<'_>) + Send + Sync>;

/// Those of a builder, which is `const` and `Copy`, and so has a fixed room.
#[derive(Clone, Copy, Debug)]
pub(super) struct Functions {
    room: [Option<Function>; ROOM],
    /// How many were given, which may be more than there is room for.
    count: usize,
}

impl Functions {
    pub(super) const NONE: Self = Self {
        room: [None; ROOM],
        count: 0,
    };

    pub(super) const fn add(&mut self, listener: Function) {
        if self.count < ROOM {
            self.room[self.count] = Some(listener);
        }
        self.count += 1;
    }

    pub(super) const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            self.count > ROOM,
            "on_event",
            "`on_event` takes at most 8 listeners: call the rest from one of those, or add them with `with_listener`",
        );
    }
}

pub(crate) struct Listeners {
    /// One word for a successful call to read.
    count: usize,
    functions: [Option<Function>; ROOM],
    closures: Vec<Closure>,
}

impl Listeners {
    pub(super) const fn new(functions: Functions) -> Self {
        Self {
            count: functions.count,
            functions: functions.room,
            closures: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, listener: Closure) {
        self.closures.push(listener);
        self.count += 1;
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// In the order in which they were added.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &dyn Fn(&Event<'_>)> {
        let functions = self.functions.iter().map_while(Option::as_ref);
        (functions.map(|function| function as &dyn Fn(&Event<'_>)))
            .chain(self.closures.iter().map(|closure| &**closure as _))
    }
}
