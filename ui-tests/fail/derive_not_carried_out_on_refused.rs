use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[refused(retry_after = "1s", not_carried_out)]
    Locked,
}

fn main() {}
