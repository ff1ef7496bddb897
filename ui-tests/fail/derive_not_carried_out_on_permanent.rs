use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[permanent(not_carried_out)]
    Invalid,
}

fn main() {}
