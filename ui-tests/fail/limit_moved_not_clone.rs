use std::io;

use nresilience::resilient;

struct Ticket;

async fn redeem(_: Ticket) -> io::Result<()> {
    Ok(())
}

#[resilient]
async fn fetch(ticket: Ticket) -> io::Result<()> {
    redeem(ticket).await
}

fn main() {}
