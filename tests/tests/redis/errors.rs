//! The verdicts of `RedisError`.

use std::future::pending;
use std::thread;

use nresilience::{Classify, Error, ErrorKind, Verdict, resilient};
use nresilience_tests::ms;
use redis::{Client, Connection, RedisError, RedisResult, cmd, pipe};

use crate::server::{Redis, eventually};

const UNSENT: (Verdict, bool) = (Verdict::TRANSIENT, true);
const UNKNOWN: (Verdict, bool) = (Verdict::TRANSIENT, false);
const PERMANENT: (Verdict, bool) = (Verdict::PERMANENT, false);

/// The verdict and its proof, which are the same inside anyhow.
#[track_caller]
fn judge<T>(result: RedisResult<T>) -> (Verdict, bool) {
    let error: RedisError = result.err().expect("it should fail");
    let (own, erased) = (error.verdict(), anyhow::Error::new(error).verdict());
    assert_eq!((own, own.proves_unsent()), (erased, erased.proves_unsent()));
    (own, own.proves_unsent())
}

fn connect(server: &Redis) -> RedisResult<Connection> {
    Client::open(server.url())?.get_connection()
}

fn run(connection: &mut Connection, words: &[&str]) -> RedisResult<()> {
    cmd(words[0]).arg(&words[1..]).exec(connection)
}

#[tokio::test]
#[ignore = "starts redis-server"]
async fn only_a_failed_connect_is_proof() {
    let mut server = Redis::start();
    let client = Client::open(server.url()).unwrap();
    let mut shared = client.get_multiplexed_async_connection().await.unwrap();
    let (mut slow, mut lost) = (connect(&server).unwrap(), connect(&server).unwrap());
    slow.set_read_timeout(Some(ms(20))).unwrap();
    assert_eq!(judge(run(&mut slow, &["BLPOP", "list", "0"])), UNKNOWN);

    server.stop();
    assert_eq!(judge(run(&mut lost, &["INCR", "n"])), UNKNOWN);
    assert_eq!(
        judge(cmd("INCR").arg("n").exec_async(&mut shared).await),
        UNKNOWN
    );
    assert_eq!(judge(connect(&server)), UNSENT);
    assert_eq!(
        judge(client.get_multiplexed_async_connection().await),
        UNSENT
    );
}

#[test]
#[ignore = "starts redis-server"]
fn a_mistake_is_permanent() {
    let server = Redis::start();
    let connection = &mut connect(&server).unwrap();
    run(connection, &["SET", "key", "text"]).unwrap();
    for words in [&["LPUSH", "key", "1"][..], &["INCR", "key"], &["NOSUCH"]] {
        assert_eq!(judge(run(connection, words)), PERMANENT, "{words:?}");
    }
    assert_eq!(
        judge(cmd("GET").arg("key").query::<u8>(connection)),
        PERMANENT
    );
    assert_eq!(judge(Client::open("localhost")), PERMANENT);

    run(connection, &["CONFIG", "SET", "requirepass", "right"]).unwrap();
    let wrong = Client::open(server.url().replace("//", "//:wrong@")).unwrap();
    assert_eq!(judge(wrong.get_connection()), PERMANENT);
}

#[tokio::test]
#[ignore = "starts redis-server"]
async fn a_command_that_the_server_turns_down_is_proof() {
    let server = Redis::start();
    let connection = &mut connect(&server).unwrap();
    let mut gone = Redis::start();
    gone.stop();
    let url = gone.url();
    let port = url.trim_end_matches('/').rsplit(':').next().unwrap();
    for (setup, code) in [
        (
            &["CONFIG", "SET", "min-replicas-to-write", "1"][..],
            "NOREPLICAS",
        ),
        (&["REPLICAOF", "127.0.0.1", port], "READONLY"),
    ] {
        run(connection, setup).unwrap();
        let result = run(connection, &["INCR", "n"]);
        assert_eq!(result.as_ref().unwrap_err().code(), Some(code));
        assert_eq!(judge(result), UNSENT);
    }
    run(
        connection,
        &["CONFIG", "SET", "replica-serve-stale-data", "no"],
    )
    .unwrap();
    assert_eq!(judge(run(connection, &["GET", "n"])), UNSENT);
    run(connection, &["REPLICAOF", "NO", "ONE"]).unwrap();

    run(connection, &["CONFIG", "SET", "lua-time-limit", "1"]).unwrap();
    let mut looping = connect(&server).unwrap();
    let script = thread::spawn(move || run(&mut looping, &["EVAL", "while true do end", "0"]));
    eventually(async || run(connection, &["GET", "n"]).is_err()).await;
    assert_eq!(judge(run(connection, &["GET", "n"])), UNSENT);
    run(connection, &["SCRIPT", "KILL"]).unwrap();
    assert_eq!(judge(script.join().unwrap()), PERMANENT);
}

#[tokio::test]
#[ignore = "starts redis-server"]
async fn a_script_or_a_pipeline_that_has_written_is_no_proof() {
    let server = Redis::start();
    let connection = &mut connect(&server).unwrap();
    let script = "redis.call('INCR', 'n') return redis.error_reply('BUSY the lock is held')";
    assert_eq!(judge(run(connection, &["EVAL", script, "0"])), UNKNOWN);

    let mut partly = pipe();
    let replicas = |count| ["SET", "min-replicas-to-write", count];
    partly
        .cmd("CONFIG")
        .arg(&replicas("0"))
        .cmd("INCR")
        .arg("n");
    partly
        .cmd("CONFIG")
        .arg(&replicas("1"))
        .cmd("INCR")
        .arg("n");
    assert_eq!(judge(partly.exec(connection)), UNKNOWN);
    let client = Client::open(server.url()).unwrap();
    let mut shared = client.get_multiplexed_async_connection().await.unwrap();
    assert_eq!(judge(partly.exec_async(&mut shared).await), UNKNOWN);
    assert_eq!(server.command::<u32>(&["GET", "n"]), 3);

    assert_eq!(
        judge(pipe().atomic().cmd("INCR").arg("n").exec(connection)),
        UNKNOWN
    );
    assert_eq!(
        judge(pipe().cmd("NOSUCH").cmd("INCR").arg("n").exec(connection)),
        PERMANENT
    );
}

#[test]
fn replies_of_a_cluster_or_a_full_server() {
    for (reply, expected) in [
        ("LOADING Redis is loading the dataset in memory", UNSENT),
        ("LOADING Valkey is loading the dataset in memory", UNSENT),
        ("CLUSTERDOWN The cluster is down", UNSENT),
        (
            "TRYAGAIN Multiple keys request during rehashing of slot",
            UNSENT,
        ),
        ("TRYAGAIN later", UNKNOWN),
        (
            "ERR max number of clients reached",
            (Verdict::throttled(), true),
        ),
        ("MOVED 1 127.0.0.1:6380", PERMANENT),
    ] {
        let value = redis::parse_redis_value(format!("-{reply}\r\n").as_bytes());
        assert_eq!(judge(value.unwrap().extract_error()), expected, "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_function_may_return_its_result() {
    #[resilient]
    async fn hang() -> RedisResult<()> {
        pending().await
    }
    let error = hang().await.unwrap_err();
    assert!(error.is_timeout());
    assert_eq!(
        Error::find(&error).unwrap().kind(),
        ErrorKind::DeadlineExceeded
    );
    let refused = RedisError::from(Error::refused("lock", None));
    assert_eq!(refused.verdict(), Verdict::refused());
}
