use nresilience::Classify;

#[derive(Classify)]
union Raw {
    code: u32,
}

fn main() {}
