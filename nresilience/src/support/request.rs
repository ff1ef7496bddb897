//! A `tonic::Request` argument, which is not `Clone` though all its parts are.

/// Binds an attempt's own copy of an argument whose type is written `Request<_>`.
///
/// A type of that name that cannot be copied is borrowed, which serves a body that only reads it.
#[cfg(feature = "tonic")]
#[doc(hidden)]
#[macro_export]
macro_rules! __copy_request {
    ($name:ident) => {
        #[allow(unused_variables)]
        let $name = $crate::__private::TypeQuery::of(&$name).__copy(&$name);
    };
}

/// Without tonic, the argument is like any other.
#[cfg(not(feature = "tonic"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __copy_request {
    ($name:ident) => {};
}

pub use __copy_request as copy_request;

#[cfg(feature = "tonic")]
mod copy {
    use ::tonic::Request;

    use super::super::{Last, Second, TypeQuery};

    impl<T: Clone> TypeQuery<Request<T>> {
        pub fn __copy(&self, request: &Request<T>) -> Request<T> {
            let (metadata, extensions) = (request.metadata().clone(), request.extensions().clone());
            Request::from_parts(metadata, extensions, request.get_ref().clone())
        }
    }

    impl<T: Clone> Second<T> {
        pub fn __copy(&self, request: &T) -> T {
            request.clone()
        }
    }

    impl<T> Last<T> {
        pub fn __copy<'a>(&self, request: &'a T) -> &'a T {
            request
        }
    }
}
