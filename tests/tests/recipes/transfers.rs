//! The recipes for bodies that are cut on the way.

mod event_stream {
    use crate::support::{Reply::*, *};

    recipe!("follow_an_event_stream");

    fn feed(body: impl Into<bytes::Bytes>, then: End) -> Reply {
        Partial {
            status: 200,
            headers: Vec::new(),
            body: body.into(),
            then,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_event_comes_once_through_cuts_stalls_and_an_outage() {
        let client = start(ms(50));
        let server = Server::start(|request| {
            let after: u32 = request.header("last-event-id").parse().unwrap();
            let whole: String = (after + 1..=after + 20)
                .map(|id| format!("id: {id}\ndata: {id}\n\n"))
                .collect();
            let body = format!("{whole}id: {}\ndata: half", after + 21);
            match request.index % 20 {
                _ if request.is_within(100..400) => Status(503),
                3 => Hang,
                5 => feed(body, End::Stall),
                7 | 8 => feed("", End::Cut),
                10.. => feed(body, End::Close),
                _ => feed(body, End::Cut),
            }
        })
        .await;
        let read = async {
            let events = events(&client, &server.url, "0".into()).await?;
            let numbers = events.map_ok(|event| event.data.parse::<u32>().unwrap());
            numbers.take(1000).try_collect::<Vec<_>>().await
        };
        let (numbers, took) = timed(read).await;
        assert_eq!(numbers.unwrap(), Vec::from_iter(1..=1000));
        assert!(took < secs(300 + 300), "{took:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_permanent_error_ends_it() {
        let client = start(ms(10));
        let server = Server::script([feed("id: 1\ndata: 1\n\n", End::Cut), Status(410)]).await;
        let events = events(&client, &server.url, "0".into()).await.unwrap();
        let items: Vec<_> = events.map(|item| item.is_ok()).collect().await;
        assert_eq!((items, server.requests()), (vec![true, false], 2));
    }
}

mod download {
    use crate::support::{Reply::*, *};

    recipe!("download_a_file");

    const LENGTH: usize = 100_000;

    fn file() -> Vec<u8> {
        (0..LENGTH).map(|offset| (offset % 251) as u8).collect()
    }

    /// A tenth of the file, from where `request` asks for it.
    fn part(request: &Seen, etag: &str, then: End) -> Reply {
        let range = request.header("range").trim_start_matches("bytes=");
        let from = range.trim_end_matches('-').parse().unwrap_or(0);
        let mut headers = vec![
            ("etag", format!("{etag:?}")),
            ("content-length", (LENGTH - from).to_string()),
        ];
        if from > 0 {
            headers.push((
                "content-range",
                format!("bytes {from}-{}/{LENGTH}", LENGTH - 1),
            ));
        }
        let body = file()[from..LENGTH.min(from + LENGTH / 10)].to_vec().into();
        Partial {
            status: if from > 0 { 206 } else { 200 },
            headers,
            body,
            then,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_file_is_whole_after_cuts_hangs_and_an_outage() {
        let client = nresilience::reqwest::client(start(ms(20)));
        let server = Server::start(|request| match request.index {
            _ if request.is_within(150..330) => Status(503),
            0 | 4 => Hang,
            2 => part(request, "v1", End::Stall),
            _ => part(request, "v1", End::Cut),
        })
        .await;
        let saved = tempfile::NamedTempFile::new().unwrap();
        let (result, took) = timed(save(&client, &server.url, saved.path())).await;
        result.unwrap();
        assert!(std::fs::read(saved.path()).unwrap() == file());
        assert!((330..400).contains(&took.as_secs()), "{took:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_file_that_changes_is_an_error() {
        let client = nresilience::reqwest::client(start(ms(20)));
        let server =
            Server::start(|it| part(it, if it.index < 3 { "v1" } else { "v2" }, End::Cut)).await;
        let saved = tempfile::NamedTempFile::new().unwrap();
        assert!(save(&client, &server.url, saved.path()).await.is_err());
        assert_eq!(server.requests(), 4);
    }
}
