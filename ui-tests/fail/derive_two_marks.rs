use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[transient]
    #[throttled]
    Busy,
}

fn main() {
    let _ = ApiError::Busy.verdict();
}
