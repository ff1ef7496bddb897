//! Parameters of each kind, with defaults and a `where` clause.

use nresilience::{Classify, Verdict};

#[derive(Classify)]
enum Mixed<'a, T = u8, const N: usize = 1>
where
    T: Copy,
{
    #[transient]
    Items(&'a [T; N]),
    Boxed {
        source: Box<Self>,
    },
}

#[tokio::test]
async fn runs() {
    let source = Box::new(Mixed::Items(&[0_u8]));
    let mixed = Mixed::Boxed { source };
    assert_eq!(mixed.verdict(), Verdict::TRANSIENT);
    assert!(!matches!(mixed, Mixed::Items([0])));
}
