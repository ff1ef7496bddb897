use nresilience::Policy;

static POLICY: Policy = Policy::builder().build();

async fn fetch() -> anyhow::Result<()> {
    POLICY.run(|| async { anyhow::Ok(()) }).await?;
    Ok(())
}

fn main() {}
