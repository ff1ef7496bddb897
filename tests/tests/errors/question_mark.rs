//! `?` in a function that returns `Failure<E>`.

use std::future::pending;
use std::io;
use std::num::ParseIntError;
use std::sync::Mutex;

use nresilience::{Classify, Error, ErrorKind, Failure, Limiter, Policy, Verdict, resilient};

use crate::reset;

#[derive(Debug, thiserror::Error, Classify)]
#[error("failed")]
enum AppError {
    Io(#[from] io::Error),
    Number(#[from] ParseIntError),
    Empty,
}

static ONCE: Policy = Policy::builder().attempts(1).build();

#[tokio::test(start_paused = true)]
async fn it_converts_what_the_error_type_is_from() {
    #[resilient]
    async fn parse(text: &str, runs: &mut u32) -> Result<String, Failure<AppError>> {
        *runs += 1;
        if *runs == 1 {
            Err(reset())?;
        }
        text.chars().next().ok_or(AppError::Empty)?;
        let number: u8 = text.parse()?;
        Ok(format!(
            "{number} {}",
            async { text.parse::<u64>() }.await? + 1
        ))
    }
    let mut runs = 0;
    assert_eq!(
        (parse("7", &mut runs).await.unwrap(), runs),
        ("7 8".to_owned(), 2)
    );
    let error = async |text| parse(text, &mut 0).await.unwrap_err().into_error();
    assert!(matches!(error("x").await, Some(AppError::Number(_))));
    assert!(matches!(error("").await, Some(AppError::Empty)));
}

#[tokio::test(start_paused = true)]
async fn a_nested_failure_keeps_its_own_error_or_the_librarys() {
    #[resilient(attempts = 1)]
    async fn outer(case: u8) -> Result<(), Failure<AppError>> {
        match case {
            0 => ONCE.run(|| async { Err::<(), _>(reset()) }).await?,
            1 => ONCE.run(pending::<io::Result<()>>).await?,
            2 => ONCE.run(pending::<Result<(), AppError>>).await?,
            _ => drop(Limiter::concurrency(1).weight(2).acquire().await?),
        }
        Ok(())
    }
    assert!(matches!(
        outer(0).await.unwrap_err().error(),
        Some(AppError::Io(_))
    ));
    let kind = async |case| {
        outer(case)
            .await
            .unwrap_err()
            .library_error()
            .map(Error::kind)
    };
    assert_eq!(kind(1).await, Some(ErrorKind::DeadlineExceeded));
    assert_eq!(kind(2).await, Some(ErrorKind::DeadlineExceeded));
    assert_eq!(kind(3).await, Some(ErrorKind::Overweight));
}

#[tokio::test(start_paused = true)]
async fn a_failure_stays_whole_where_the_error_type_could_hold_it() {
    #[derive(Debug, Classify)]
    struct Flat;
    impl From<Failure<Flat>> for Flat {
        fn from(_: Failure<Flat>) -> Self {
            Self
        }
    }
    #[resilient(attempts = 1)]
    async fn outer() -> Result<(), Failure<Flat>> {
        ONCE.run(pending::<Result<(), Flat>>).await?;
        Ok(())
    }
    assert!(outer().await.unwrap_err().library_error().is_some());
}

#[tokio::test(start_paused = true)]
async fn it_converts_into_erased_and_generic_errors() {
    #[resilient]
    async fn erased() -> Result<(), Failure<anyhow::Error>> {
        Err(reset())?
    }
    #[resilient]
    fn generic<E: Classify + From<ParseIntError>>(text: &str) -> Result<u8, Failure<E>> {
        Ok(text.parse()?)
    }
    assert_eq!(erased().await.unwrap_err().attempt_count(), 3);
    assert_eq!(
        generic::<AppError>("x").unwrap_err().verdict(),
        Verdict::PERMANENT
    );
}

#[tokio::test(start_paused = true)]
async fn closures_blocks_and_items_keep_their_own() {
    struct Sum(Mutex<String>);
    impl Sum {
        #[resilient]
        async fn add(&mut self) -> Result<u8, Failure<AppError>> {
            fn first<T: AsRef<str> + ?Sized>(text: &T) -> Option<char> {
                Some(text.as_ref().chars().next()?.to_ascii_lowercase())
            }
            let twice = |text: &str| Ok::<_, ParseIntError>(text.parse::<u8>()? * 2);
            let three = async { Ok::<_, ParseIntError>("3".parse::<u8>()? + 1) };
            let own: u8 = self.0.lock().unwrap().parse()?;
            assert_eq!(first("A"), Some('a'));
            Ok(own + twice("2")? + three.await?)
        }
    }
    let sum = tokio::spawn(async { Sum(Mutex::new("1".to_owned())).add().await });
    assert_eq!(sum.await.unwrap().unwrap(), 9);
}

#[tokio::test(start_paused = true)]
async fn it_converts_in_the_branches_of_a_select() {
    #[resilient]
    async fn first(case: u8) -> Result<u8, Failure<AppError>> {
        Ok(tokio::select! {
            biased;
            text = async { "7" }, if case == 0 => {
                let number: u8 = text.parse()?;
                number + 1
            }
            (text, _) = async { ("x", 0) }, if case == 1 => text.parse()?,
            else => Err(reset())?,
        })
    }
    assert_eq!(first(0).await.unwrap(), 8);
    let error = async |case| first(case).await.unwrap_err().into_error();
    assert!(matches!(error(1).await, Some(AppError::Number(_))));
    assert!(matches!(error(2).await, Some(AppError::Io(_))));
}

#[tokio::test(start_paused = true)]
async fn another_type_of_that_name_is_left_alone() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error("failed")]
    enum Failure {
        Io(#[from] io::Error),
        Resilience(#[from] Error),
    }
    #[resilient]
    async fn call() -> Result<(), Failure> {
        Err(reset())?
    }
    assert!(matches!(call().await, Err(Failure::Io(_))));
}
