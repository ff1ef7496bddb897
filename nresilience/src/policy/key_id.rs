//! The name of a call's key, for limiters.

use std::fmt;
use std::hash::Hash;
use std::num::NonZeroU64;

/// Stands for a key without keeping it.
///
/// With the `redis` feature it is the same in every process, so that a fleet can share a
/// key's count. That takes a slower hash, so a policy computes it only for a new key.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct KeyId(NonZeroU64);

impl KeyId {
    pub(crate) fn of<K: Hash + ?Sized>(key: &K) -> Self {
        #[cfg(feature = "redis")]
        return Self::from_hash(portable::hash(key));
        #[cfg(not(feature = "redis"))]
        Self::from_hash(super::keyed::hash(key))
    }

    pub(crate) fn from_hash(hash: u64) -> Self {
        Self(NonZeroU64::new(hash).unwrap_or(NonZeroU64::MIN))
    }

    pub(crate) fn get(self) -> u64 {
        self.0.get()
    }
}

/// As it stands in the name of a stored count.
impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[cfg(feature = "redis")]
mod portable {
    use std::hash::{Hash, Hasher};

    /// The first 64 bits of SHA-1. The hashers of `std` may change with its version.
    pub(super) fn hash<K: Hash + ?Sized>(key: &K) -> u64 {
        let mut hasher = Sha1(sha1_smol::Sha1::new());
        key.hash(&mut hasher);
        hasher.finish()
    }

    struct Sha1(sha1_smol::Sha1);

    macro_rules! little_endian {
        ($($write:ident($from:ty) as $to:ty;)*) => {$(
            fn $write(&mut self, number: $from) {
                self.write(&(number as $to).to_le_bytes());
            }
        )*};
    }

    /// Signed numbers go through these too.
    impl Hasher for Sha1 {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        little_endian! {
            write_u16(u16) as u16;
            write_u32(u32) as u32;
            write_u64(u64) as u64;
            write_u128(u128) as u128;
            write_usize(usize) as u64;
        }

        fn finish(&self) -> u64 {
            let digest = self.0.digest().bytes();
            u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
        }
    }
}
