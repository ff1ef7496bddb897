//! Locks whose data is under a real lock, which loom's scheduling keeps uncontended.

use std::ops::{Deref, DerefMut};
use std::sync::{LockResult, PoisonError, RwLockReadGuard, RwLockWriteGuard};

use crate::stock::{self, Claim};

#[derive(Debug, Default)]
pub struct Mutex<T>(Claim, std::sync::Mutex<T>);

pub type MutexGuard<'a, T> = Guard<std::sync::MutexGuard<'a, T>, Exclusive>;

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(Claim::new(), std::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        Guard::new(self.0.lock().write(), || self.1.lock())
    }

    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        self.1.get_mut()
    }
}

pub struct RwLock<T>(Claim, std::sync::RwLock<T>);

impl<T> RwLock<T> {
    pub const fn new(value: T) -> Self {
        Self(Claim::new(), std::sync::RwLock::new(value))
    }

    pub fn read(&self) -> LockResult<Guard<RwLockReadGuard<'_, T>, Shared>> {
        Guard::new(self.0.lock().read(), || self.1.read())
    }

    pub fn write(&self) -> LockResult<Guard<RwLockWriteGuard<'_, T>, Exclusive>> {
        Guard::new(self.0.lock().write(), || self.1.write())
    }
}

type Shared = loom::sync::RwLockReadGuard<'static, ()>;
type Exclusive = loom::sync::RwLockWriteGuard<'static, ()>;

/// The fields are dropped in this order.
pub struct Guard<Real, Modelled> {
    real: Real,
    _modelled: Modelled,
    _then: Step,
}

struct Step;

impl Drop for Step {
    fn drop(&mut self) {
        stock::step();
    }
}

impl<Real, Modelled> Guard<Real, Modelled> {
    fn new(
        modelled: LockResult<Modelled>,
        real: impl FnOnce() -> LockResult<Real>,
    ) -> LockResult<Self> {
        Ok(Self {
            real: real().unwrap_or_else(PoisonError::into_inner),
            _modelled: modelled.unwrap_or_else(PoisonError::into_inner),
            _then: Step,
        })
    }
}

impl<Real: Deref, Modelled> Deref for Guard<Real, Modelled> {
    type Target = Real::Target;

    fn deref(&self) -> &Real::Target {
        &self.real
    }
}

impl<Real: DerefMut, Modelled> DerefMut for Guard<Real, Modelled> {
    fn deref_mut(&mut self) -> &mut Real::Target {
        &mut self.real
    }
}
