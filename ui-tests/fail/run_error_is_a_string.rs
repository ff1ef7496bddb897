use nresilience::Policy;

static POLICY: Policy = Policy::builder().build();

async fn fetch() {
    _ = POLICY.run(|| async { Err::<(), _>(String::new()) }).await;
}

fn main() {}
