use nresilience::resilient;

struct Order;

#[resilient]
async fn fetch() -> Order {
    Order
}

fn main() {}
