use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[throttled(not_carried_out = false)]
    Busy,
}

fn main() {}
