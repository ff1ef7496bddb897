//! Database servers that a test starts and stops.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use sqlx::PgPool;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use tempfile::TempDir;

const NOBODY: u32 = 65534;

/// A server's directory and port. No server will run as root.
struct Home {
    directory: TempDir,
    port: u16,
    as_nobody: bool,
}

impl Home {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let as_nobody = directory.path().metadata().unwrap().uid() == 0;
        if as_nobody {
            chown(&directory, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let free = TcpListener::bind("127.0.0.1:0").unwrap();
        Self {
            directory,
            port: free.local_addr().unwrap().port(),
            as_nobody,
        }
    }

    fn command(&self, program: &str) -> Command {
        let log = File::create(self.directory.path().join("log")).unwrap();
        let mut command = Command::new(find(program));
        command.current_dir(&self.directory).env("LC_ALL", "C");
        command.stdout(log.try_clone().unwrap()).stderr(log);
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    fn wait_for(&self, process: &mut Child, ready: &str) {
        let began = Instant::now();
        while !self.log().contains(ready) {
            let alive = process.try_wait().unwrap().is_none();
            assert!(alive && began.elapsed().as_secs() < 120, "{}", self.log());
            thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Looks on the `PATH`, and where Debian puts servers.
fn find(program: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(versions.map(|version| version.unwrap().path().join("bin")))
        .chain([Path::new("/usr/sbin").to_owned()])
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("this test needs `{program}`, which is not installed"))
}

fn signal(name: &str, process: impl Display) {
    let kill = format!("kill -{name} {process}");
    Command::new("sh").args(["-c", &kill]).status().unwrap();
}

pub(crate) struct Postgres {
    process: Child,
    home: Home,
}

/// The ways to stop PostgreSQL.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    /// It tells its clients, and writes a checkpoint.
    Fast,
    /// As in a crash.
    Immediate,
}

impl Postgres {
    pub(crate) fn start() -> Self {
        let home = Home::new();
        let arguments = ["-D", "data", "-U", "test", "-A", "trust", "--no-sync"];
        let status = home.command("initdb").args(arguments).status().unwrap();
        assert!(status.success(), "{}", home.log());
        let mut server = Self {
            process: Self::spawn(&home),
            home,
        };
        server.wait();
        server
    }

    fn spawn(home: &Home) -> Child {
        home.command("postgres")
            .args(["-D", "data", "-h", "127.0.0.1", "-k", ""])
            .args(["-p", &home.port.to_string()])
            .args(["-c", "log_min_messages=log"])
            .spawn()
            .unwrap()
    }

    fn wait(&mut self) {
        let ready = "ready to accept connections";
        self.home.wait_for(&mut self.process, ready);
    }

    pub(crate) fn stop(&mut self, stop: Stop) {
        let name = match stop {
            Stop::Fast => "INT",
            Stop::Immediate => "QUIT",
        };
        if matches!(self.process.try_wait(), Ok(None)) {
            signal(name, self.process.id());
            self.process.wait().unwrap();
        }
    }

    /// Kills one of its backends, which then tells its client nothing. The server recovers by itself.
    pub(crate) fn kill_backend(backend: i32) {
        signal("KILL", backend);
    }

    pub(crate) fn restart(&mut self, stop: Stop) {
        self.stop(stop);
        self.process = Self::spawn(&self.home);
        self.wait();
    }

    pub(crate) fn options(&self) -> PgConnectOptions {
        PgConnectOptions::new_without_pgpass()
            .host("127.0.0.1")
            .port(self.home.port)
            .username("test")
            .database("postgres")
            .ssl_mode(PgSslMode::Disable)
    }

    pub(crate) fn pool(&self) -> PgPool {
        PgPoolOptions::new()
            .max_connections(20)
            .connect_lazy_with(self.options())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop(Stop::Immediate);
    }
}

pub(crate) struct PgBouncer {
    process: Child,
    home: Home,
    options: PgConnectOptions,
}

impl PgBouncer {
    /// Pools sessions of `server`. `settings` are lines of its configuration file.
    pub(crate) fn start(server: &Postgres, settings: &str) -> Self {
        let home = Home::new();
        let (port, upstream) = (home.port, server.home.port);
        let file = format!(
            "[databases]\npostgres = host=127.0.0.1 port={upstream} user=test\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\nignore_startup_parameters = extra_float_digits\n{settings}\n"
        );
        fs::write(home.directory.path().join("ini"), file).unwrap();
        let mut bouncer = Self {
            process: home.command("pgbouncer").arg("ini").spawn().unwrap(),
            options: server.options().port(port),
            home,
        };
        bouncer.home.wait_for(&mut bouncer.process, "process up");
        bouncer
    }

    pub(crate) fn options(&self) -> PgConnectOptions {
        self.options.clone()
    }

    pub(crate) fn pool(&self) -> PgPool {
        PgPoolOptions::new().connect_lazy_with(self.options())
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

pub(crate) struct MariaDb {
    process: Child,
    home: Home,
}

impl MariaDb {
    pub(crate) fn start() -> Self {
        let home = Home::new();
        let mut data = OsString::from("--datadir=");
        data.push(home.directory.path());
        let process = home
            .command("mariadbd")
            .args(["--no-defaults", "--skip-grant-tables", "--socket=socket"])
            .args(["--bind-address=127.0.0.1", &format!("--port={}", home.port)])
            .args(["--max-connections=10", "--innodb-log-file-size=8M"])
            .arg(data)
            .spawn()
            .unwrap();
        let mut server = Self { process, home };
        let ready = "ready for connections";
        server.home.wait_for(&mut server.process, ready);
        server
    }

    pub(crate) fn options(&self) -> MySqlConnectOptions {
        MySqlConnectOptions::new()
            .host("127.0.0.1")
            .port(self.home.port)
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
