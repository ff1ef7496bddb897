//! A `tonic::Request` as an argument of an annotated function.

use nresilience::{Attempt, resilient};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_server::Health;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

fn fail_at_first() -> Result<(), Status> {
    match Attempt::current().unwrap().number() {
        1 => Err(Status::unavailable("")),
        _ => Ok(()),
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_its_own_copy_with_metadata_and_extensions() {
    #[resilient(key = request.get_ref().len())]
    async fn pass(mut request: Request<String>) -> Result<Request<String>, Status> {
        request.get_mut().push('!');
        fail_at_first().map(|()| request)
    }
    let mut request = Request::new("bolts".to_owned());
    request.metadata_mut().insert("tenant", 7.into());
    request.extensions_mut().insert(8_u8);
    let (metadata, extensions, message) = pass(request).await.unwrap().into_parts();
    assert_eq!(metadata.get("tenant").unwrap(), "7");
    assert_eq!((extensions.get(), &*message), (Some(&8_u8), "bolts!"));
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_be_annotated() {
    struct Length;

    #[tonic::async_trait]
    impl Health for Length {
        type WatchStream = futures_util::stream::Empty<Result<HealthCheckResponse, Status>>;

        #[resilient]
        async fn check(
            &self,
            request: Request<HealthCheckRequest>,
        ) -> Result<Response<HealthCheckResponse>, Status> {
            let status = request.into_inner().service.len().try_into().unwrap();
            fail_at_first().map(|()| Response::new(HealthCheckResponse { status }))
        }

        #[resilient]
        async fn watch(
            &self,
            mut request: tonic::Request<HealthCheckRequest>,
        ) -> Result<Response<Self::WatchStream>, Status> {
            request.get_mut().service.push('!');
            fail_at_first()?;
            Err(Status::not_found(request.into_inner().service))
        }
    }
    let request = || {
        Request::new(HealthCheckRequest {
            service: "bolts".into(),
        })
    };
    assert_eq!(Length.check(request()).await.unwrap().get_ref().status, 5);
    assert_eq!(
        Length.watch(request()).await.unwrap_err().message(),
        "bolts!"
    );
}

#[tokio::test(start_paused = true)]
async fn a_fallback_has_the_original_and_a_message_may_be_generic() {
    #[resilient(attempts = 1, fallback = |_| Ok(request.into_inner()))]
    async fn open<T: Clone>(request: Request<T>) -> Result<T, Status> {
        let message = request.into_inner();
        fail_at_first().map(|()| message)
    }
    assert_eq!(open(Request::new(3)).await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_be_copied_or_is_not_tonics_is_like_any_argument() {
    struct Unique(u8);

    #[resilient]
    async fn read(request: Request<Unique>) -> Result<u8, Status> {
        fail_at_first().map(|()| request.get_ref().0)
    }
    assert_eq!(read(Request::new(Unique(3))).await.unwrap(), 3);

    {
        use http::Request;

        #[resilient]
        async fn sum(moved: Request<u8>, borrowed: Request<Unique>) -> Result<u8, Status> {
            fail_at_first().map(|()| moved.into_body() + borrowed.body().0)
        }
        assert_eq!(
            sum(Request::new(1), Request::new(Unique(2))).await.unwrap(),
            3
        );
    }
}
