use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[refused(retry_after = "200")]
    Held,
}

fn main() {}
